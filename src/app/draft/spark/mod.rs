//! `spark-submit`'s command line. Its flags become a `Job`, and that a SparkApplication or a driver pod.

mod application;
mod driver;
mod error;
mod flags;
mod job;
mod shipping;

pub use driver::{DriverObjects, Submitter};
pub use error::SparkFlagError;
pub(super) use flags::in_terms_of_flags;
pub use flags::{Load, SparkFlags};
pub use job::Job;
pub use shipping::set_owner;

#[cfg(test)]
mod tests;
