//! What `spark-submit` does for Kubernetes in cluster mode, without a JVM: Spark settings in, items out.
//!
//! A dialect fills in an [`Application`], calls [`Application::submit`], edits the [`Submission`] if it must, and ends
//! with [`Submission::into_items`]. The same application always gives the same submission. A [`Problem`] names a
//! setting and never quotes a value, since any value may be a credential.
//!
//! Only the driver is built here. Spark's driver builds the executors, from the properties and the pod template that
//! it is given, so their shape is a prediction; `differential` checks both against real Spark.

mod application;
mod conf;
mod conf_dir;
mod driver;
mod executor;
mod failures;
mod hadoop;
mod network;
mod object_names;
mod pod;
mod problem;
mod program;
mod properties;
mod requests;
mod role;
mod scale;
mod settings;
mod shared;
mod size;
mod submission;
mod submit;
pub(crate) mod submitted;
mod unsupported;
mod version;
mod volumes;

pub use application::{Application, Files};
pub use conf_dir::{defaults, is_left_out, keep_images_own};
pub use executor::Executors;
pub use failures::with_executor_failures;
pub use network::may_have_network_policy;
pub use object_names::{Names, version_label};
pub use problem::{Problem, Setting};
pub use program::{FILE_LISTS, Language, NO_RESOURCE, Program, SHIPPED_FOLDER, is_submitter_local};
pub use properties::read as read_properties;
pub use role::{APP_ID_LABEL, ROLE_LABEL, Role};
pub use scale::{Allocator, Scale};
pub use settings::{EVENT_LOG, Settings};
pub use size::{Bare, bytes as size_in_bytes};
pub use submission::{DRIVER_ITEM, EXECUTORS_ITEM, Submission};
pub use volumes::MAX_ENTRIES;

#[cfg(test)]
mod differential;
#[cfg(test)]
mod tests;
