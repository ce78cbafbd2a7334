//! Muster queues batch work on Kubernetes and starts it as whole gangs. `docs/development/architecture.md` is the map.
//!
//! Each crate uses only those above it, and only the last does I/O:
//!
//! | crate, in `src/` | owns |
//! |---|---|
//! | `api` | the Wrapper and Queue types, their CRDs, and resource quantities |
//! | `workload` | what is kept of pods and nodes, the item kinds, and one wrapper's state machine |
//! | `dispatch` | which gangs start, on which nodes, and what is evicted for them |
//! | `dialects` | the APIs that Muster serves, each translated into a wrapper's spec |
//! | `engine` | the controller's logic: events and replies in, requests out |
//! | `app` (this crate) | the command line, the API client, the controller's process and the dashboard |
//!
//! The words that all of them use:
//!
//! - **wrapper**: one piece of work that is queued as a whole: a Wrapper, or a dialect's object translated into one.
//! - **item**: a part of a wrapper: an object to create, such as a Job, or room for pods that something else creates.
//! - **task group**: an item's pods that have the same requirements, with the number that must start together.
//! - **gang**: the task groups of a wrapper, which are admitted together or not at all.
//! - **record**: the engine's state of a wrapper, a `WrapperStatus`, which is stored in the object's status.
//! - **booking**: the quota and the room on nodes that the dispatcher holds for an admitted wrapper.
//! - **gate**: the scheduling gate `muster.dev/admission`, which keeps a pod from kube-scheduler until Muster lifts it.
//! - **back end**: another quota system, such as Kueue, that decides in place of node fit whether a gang may start.

mod app;

pub use app::cli::run;

/// What `tests/robustness` calls. It is not an API, and may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::app::options::Options;

    pub mod client {
        pub use crate::app::client::watch::events;
        pub use crate::app::client::{client_of, runtime, send};
    }

    pub mod draft {
        pub use crate::app::draft::{Draft, Validator, wrap};
    }

    pub mod import {
        pub use crate::app::import::{KueueObjects, translate};
    }

    pub mod manifest {
        pub use crate::app::manifest::{Cursor, Kinds, objects, parse};
    }

    pub mod simulate {
        pub use crate::app::simulate::{
            Options, Policy, QueueColumn, Reader, Report, SwfOptions, json, replay, table, timeline,
        };
    }
}
