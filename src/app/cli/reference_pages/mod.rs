//! Tests that generate pages of `docs/reference` from the code, and fail when a stored page differs. The page of
//! metrics comes from `src/engine/metrics/reference_page.rs`.

mod api;
mod chart_values;
mod commands;
