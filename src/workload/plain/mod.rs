//! Plain work: users' own Jobs, Deployments, pods and the like, which a label puts in a queue.
//!
//! Each piece of plain work gets a Wrapper whose one item refers to it. These modules say which work is queued, what
//! its Wrapper holds, and how the work is held back and let go.

mod kinds;
mod settings;

pub use kinds::{KINDS, PlainKind, kind_of};
pub use settings::{SYSTEM_PREFIXES, Settings};
