//! What the command line and the dashboard say about work, worked out from objects that they have read.

pub mod containers;
pub mod controller_status;
pub mod describe;
pub mod doctor;
mod kind;
pub mod listing;
pub mod plain;
mod queue_table;
pub mod queues;
mod right;
pub mod schedule;
pub mod spark_driver;
mod summary;
mod suspension;
pub mod text;
mod unqueued;
pub mod usage;
pub mod why;
mod work;

pub use kind::Kind;
pub use right::Right;
pub use summary::Summary;
pub use suspension::{SuspendError, unmarking};
pub use unqueued::Unqueued;
pub use work::Work;
