//! Reads the Lease and the Deployment that show whether a controller runs.

use muster_engine::Collection;
use muster_workload::view::Raw;

use super::{Session, deployment};
use crate::app::api_error::ApiError;
use crate::app::install::NAME;
use crate::app::report::controller_status::{ControllerObserver, ControllerStatus};

impl Session {
    /// The Leases with the controller's name, in all namespaces. A role that names that Lease is enough for this list.
    pub async fn leases(&self) -> Result<Vec<Raw>, ApiError> {
        let (all, own) = (
            Collection::all("coordination.k8s.io/v1", "leases"),
            format!("metadata.name={NAME}"),
        );
        self.list(&all, "", &[("fieldSelector", &own)]).await
    }

    /// The warning for a command that shows statuses, if the Lease shows that no controller keeps them current.
    pub async fn absent_controller_warning(&self) -> Option<String> {
        let (leases, now) = (self.leases().await.ok()?, jiff::Timestamp::now().into());
        let look =
            |deployments: &[_]| ControllerObserver::default().look(Ok(&leases), deployments, now);
        let ControllerStatus::Absent(_) = look(&[]) else {
            return None;
        };
        // The Deployment and recent statuses can show a controller that holds no Lease. They cost more to read.
        let ((deployments, _), (work, _)) =
            tokio::join!(deployment::controllers(self), self.visible_work());
        let changes = work
            .iter()
            .filter_map(|work| Some(work.record.as_ref()?.since));
        let ControllerStatus::Absent(absence) =
            look(&deployments.unwrap_or_default()).given(changes)
        else {
            return None;
        };
        Some(format!(
            "{}, so this may be out of date: {}; see muster doctor",
            absence.headline(now),
            absence.evidence
        ))
    }
}
