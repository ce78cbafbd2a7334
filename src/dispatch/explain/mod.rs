//! What users are told about waiting gangs, beyond the reason. It reads the scheduler or runs a copy of it, and never
//! changes a decision.

mod forecast;
mod inquiry;
mod margin;

pub use forecast::Forecast;
pub use inquiry::{Inquiry, Remedies};
