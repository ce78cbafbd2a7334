//! What `doctor` has read of a cluster.

use muster_api::Time;
use muster_engine::settings::Settings;
use muster_workload::view::Raw;
use serde_json::Value;

use crate::app::api_error::FetchError;
use crate::app::install::Definition;
use crate::app::report::controller_status::ControllerDeployment;
use crate::app::report::queues::QueueTree;
use crate::app::report::{Right, Work};

pub enum Installed {
    No,
    /// The kind is served, and the user may not read its CRD.
    Unread,
    As(Value),
}

/// The queues, namespaces and work of the whole cluster.
#[derive(Default)]
pub struct Tenants {
    pub queues: Vec<Raw>,
    pub namespaces: Vec<Raw>,
    pub work: Vec<Work>,
}

/// An error says why that part could not be read.
pub struct Facts {
    pub now: Time,
    pub namespace: String,
    /// The settings of the first controller, or else the defaults.
    pub settings: Settings,
    pub controllers: Result<Vec<ControllerDeployment>, FetchError>,
    pub definitions: Vec<(Definition, Installed)>,
    pub user_lacks: Result<Vec<Right>, FetchError>,
    /// `None` if the controller's account is not known.
    pub controller_lacks: Option<Result<Vec<Right>, FetchError>>,
    /// The admission policies, and their bindings.
    pub policies: Result<(Vec<Value>, Vec<Value>), FetchError>,
    /// Empty if the cluster does not serve them.
    pub mutating_policies: Result<Vec<Value>, FetchError>,
    pub leases: Result<Vec<Value>, FetchError>,
    pub deployments: Result<Vec<Value>, FetchError>,
    /// The mutating and the validating webhook configurations.
    pub webhooks: Result<(Vec<Value>, Vec<Value>), FetchError>,
    pub queues: Result<QueueTree, FetchError>,
    pub tenants: Result<Tenants, FetchError>,
}

impl Facts {
    pub(super) fn knows_flags(&self) -> bool {
        matches!(self.controllers.as_deref(), Ok([first, ..]) if first.unread_flags.is_none())
    }

    /// Whether the CRD of this name, or any of this API group, is Muster's as far as can be seen.
    pub(super) fn serves(&self, name: &str) -> bool {
        let named = self
            .definitions
            .iter()
            .filter(|(own, _)| own.name == name || own.object["spec"]["group"] == name);
        named.into_iter().any(|(own, live)| match live {
            Installed::No => false,
            Installed::Unread => true,
            Installed::As(live) => !own.is_foreign(live),
        })
    }
}
