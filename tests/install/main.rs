//! The two ways to install Muster: the chart, and `muster install`. `tests/real_node` runs what the chart installs.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod applied;
mod printed;
