//! The whole controller, without I/O: watch events and replies go in, requests come out, and time is an argument.
//!
//! Given the same inputs in the same order, the engine does the same. The binary connects it to an API server.
//! Start reading at `engine.rs`, which owns one of each part:
//!
//! | part | owns |
//! |---|---|
//! | `watches` | which watches run, and how far each has come |
//! | `leader` | whether this replica may decide |
//! | `cluster` | the `cache` and the dispatcher, which it keeps in step with the watches |
//! | `reconcile` | the work queue, and a reconciler for each kind of object |
//! | `writes` | requests that are queued, in flight or backing off |

pub mod admission_policy;
pub mod backend;
mod cache;
mod cluster;
mod delay_queue;
mod engine;
mod leader;
mod metrics;
pub mod policy_check;
mod protocol;
mod provisioning;
mod reconcile;
pub mod settings;
mod snapshot;
#[cfg(test)]
mod testing;
pub mod toleration_probe;
mod translated_spec;
mod watches;
mod work_queue;
mod writes;

pub use engine::Engine;
pub use leader::{Handover, unknown_handover};
pub use protocol::{
    Collection, Event, Input, Output, Purpose, Reply, Request, Served, Source, WatchError, WatchId,
};
pub use snapshot::{Snapshot, SnapshotInput, lacks_only_room};
pub use translated_spec::{SpecFault, TranslatedSpec};
pub use watches::NotReady;
