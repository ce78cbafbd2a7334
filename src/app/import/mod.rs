//! Translates Kueue's quota objects into Queues, without I/O.
//!
//! Wherever a Queue allows more than Kueue did, or does something else, a note says so. The result does not depend on
//! the order of the objects.

mod admission_checks;
mod checks;
mod error;
mod flavors;
mod local_queues;
mod notes;
mod offers;
mod queues;
mod quotas;
mod read;
mod settings;
#[cfg(test)]
mod tests;
mod tree;
mod wire;

pub use error::ImportError;
pub use queues::translate;
pub use read::KueueObjects;
pub use wire::{GROUP, Kind};
