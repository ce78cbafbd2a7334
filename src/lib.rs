//! Muster queues batch work on Kubernetes and starts it as whole gangs. `docs/architecture.md` is the map.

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

    pub mod manifest {
        pub use crate::app::manifest::{Cursor, Kinds, objects, parse};
    }

    pub mod simulate {
        pub use crate::app::simulate::{
            Policy, QueueColumn, Reader, Report, SwfOptions, json, replay, table, timeline,
        };
    }
}
