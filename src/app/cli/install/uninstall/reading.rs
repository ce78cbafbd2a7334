//! Lists the objects among which Muster may hold plain work.

use kube::api::ListParams;
use muster_api::labels::{ENFORCE, OBJECT};
use muster_api::{GroupKind, WrapperSpec};
use muster_engine::admission_policy::plain::CRON_JOB;
use muster_workload::plain::{KINDS, POD};

use super::held::{self, Held, Objects, REPLICA_SET};
use crate::app::cli::error::InstallError;
use crate::app::cli::install::cluster::{Cluster, text};

pub async fn held(cluster: &Cluster) -> Result<Vec<Held>, InstallError> {
    let all = ListParams::default;
    let mut objects = Objects::default();
    for kind in KINDS.iter().chain([&CRON_JOB, &REPLICA_SET, &POD]) {
        // A gated pod is always Pending.
        let filter = if kind.kind == POD.kind {
            all().fields("status.phase=Pending")
        } else {
            all()
        };
        let found = cluster.list_if_served(&kind.group_kind(), filter).await?;
        objects
            .work
            .extend(found.into_iter().map(|object| (kind, object)));
    }
    objects.wrappers = cluster
        .list_if_served(&WrapperSpec::NAMES.group_kind(), all().labels(OBJECT))
        .await?;
    let enforced = all().labels(&format!("{ENFORCE},{ENFORCE}!=false"));
    let enforced = cluster
        .list_if_served(&GroupKind::fixed("", "Namespace"), enforced)
        .await?;
    objects.enforced_namespaces = enforced
        .iter()
        .map(|one| text(one, "/metadata/name").into())
        .collect();
    Ok(held::find(&objects))
}
