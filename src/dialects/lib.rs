//! The APIs that Muster serves. A dialect translates its object into a `WrapperSpec`, and the engine's record back into
//! its own status. It makes no scheduling decision, and does no I/O.
//!
//! To add one, implement `Translator` and `Installation` (`yunikorn/` is a small example), and list it in
//! `registry.rs`. If it replaces an operator, add that to `OPERATORS` in `src/app/report/doctor/running.rs`, so that
//! `muster doctor` reports an operator that still runs.

// What all dialects share.
mod causes;
mod delegated_rights;
mod dialect;
pub mod edits;
mod error;
mod installation;
mod measures;
pub mod migration;
mod overrides;
mod placement;
mod read;
mod registry;
mod restored;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
mod translator;

// One module for each dialect.
mod apache;
pub mod codeflare;
pub mod kubeflow;
pub mod mcad;
mod native;
mod spark_cluster;
mod spark_connect;
mod yunikorn;

// What only some need: the pods of spark-submit, ScheduledSparkApplications, servers, Spark's settings, and MCAD's
// QuotaSubtrees.
pub mod driven;
pub mod schedule;
mod servers;
pub mod spark;
pub mod subtree;

pub use delegated_rights::{DelegatedRights, MAY_WRITE_STATUS, is_muster};
pub use dialect::Dialect;
pub use error::{RecordError, SpecError};
pub use installation::Installation;
pub use measures::Measure;
pub use overrides::apply_overrides;
pub use placement::apply_slices;
pub use read::{read_spec, read_status};
pub use registry::{all, known};
pub use restored::restored;
pub use translator::{
    ConfigMaps, Context, KubeEvent, Report, SuspendField, Translation, Translator,
};
