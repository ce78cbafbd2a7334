//! `muster uninstall --release`. Every step is safe to repeat, and nothing is deleted but Wrappers that Muster made.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kube::api::ListParams;
use muster_api::{GroupKind, labels};
use muster_engine::admission_policy::plain::VALIDATING_NAME;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::held::{Held, Hold};
use super::{edits, reading};
use crate::app::cli::error::{CommandError, InstallError};
use crate::app::cli::install::cluster::{Cluster, text, title};
use crate::app::cli::output::{say, warn};
use crate::app::install::NAME;

/// Longer than a leader takes between two renewals of its Lease.
const SILENCE: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(10);
/// Other controllers may make more gated objects from a template that they had read before its release.
const ROUNDS: usize = 5;
const BETWEEN_ROUNDS: Duration = Duration::from_millis(300);

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(
        "{0} runs, so its pod template cannot change. If it makes more pods, run muster uninstall --release again"
    )]
    RunningJob(String),
    #[error(transparent)]
    Request(#[from] InstallError),
}

/// A controller would hold the work again at once. One that was uninstalled cannot renew its Lease.
async fn until_controller_is_gone(cluster: &Cluster) -> Result<(), InstallError> {
    let renewals = async || {
        let own = ListParams::default().fields(&format!("metadata.name={NAME}"));
        let leases = cluster
            .list_if_served(&GroupKind::fixed("coordination.k8s.io", "Lease"), own)
            .await?;
        let held = leases
            .iter()
            .filter(|lease| !text(lease, "/spec/holderIdentity").is_empty());
        Ok::<_, InstallError>(Vec::from_iter(
            held.map(|lease| text(lease, "/spec/renewTime").to_owned()),
        ))
    };
    let (deadline, mut before) = (Instant::now() + PATIENCE, renewals().await?);
    while !before.is_empty() {
        if Instant::now() > deadline {
            return Err(InstallError::ControllerRuns);
        }
        sleep(SILENCE).await;
        let after = renewals().await?;
        if after == before {
            break;
        }
        before = after;
    }
    Ok(())
}

/// The API server applies a policy for a moment after its deletion, and would gate or refuse the released work's pods.
async fn until_policies_are_gone(cluster: &Cluster, namespace: &str) -> Result<(), InstallError> {
    let probe = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"generateName": "muster-", "namespace": namespace, "labels": {labels::QUEUE: ""}},
        "spec": {"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "none"}]}}},
    });
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        match cluster.try_out(&probe).await {
            Ok(job) if job.to_string().contains(labels::GATE) => {}
            Err(refusal) if refusal.to_string().contains(VALIDATING_NAME) => {}
            _ => return Ok(()),
        }
        sleep(Duration::from_millis(100)).await;
    }
    Err(InstallError::PoliciesInForce)
}

async fn release(cluster: &Cluster, held: &Held) -> Result<(), Failure> {
    let Held { kind, object, .. } = held;
    let resume = edits::resume(kind, object);
    if kind.kind == "Job" && resume.is_none() {
        return Err(Failure::RunningJob(title(object)));
    }
    if let Some(clear) = edits::clear_start_time(kind, object) {
        cluster.patch(object, Some("status"), [clear]).await?;
    }
    // A suspended child is its owner's to resume.
    let resume = resume.filter(|_| held.hold == Hold::Suspended || kind.kind == "CronJob");
    cluster
        .patch(
            object,
            None,
            edits::remove_gates(kind, object).into_iter().chain(resume),
        )
        .await?;
    if let Some(remove) = edits::remove_condition(object) {
        // The condition only informs, and the object's own controller may have rewritten the list by now.
        _ = cluster.patch(object, Some("status"), remove).await;
    }
    Ok(())
}

/// `found` is what was held before the wait for the controller's end.
pub async fn run(cluster: &Cluster, found: &[Held]) -> Result<(), CommandError> {
    let can_go = |held: &Held| !matches!(held.hold, Hold::Stopped(_));
    let Some(first) = found.iter().find(|held| can_go(held)) else {
        return say("No plain work is left to release.").map(drop);
    };
    until_controller_is_gone(cluster).await?;
    until_policies_are_gone(cluster, text(&first.object, "/metadata/namespace")).await?;
    let (mut released, mut wrappers, mut failures) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
    for _ in 0..ROUNDS {
        let mut has_changed = false;
        failures.clear();
        for held in reading::held(cluster).await?.into_iter().filter(can_go) {
            if let Err(failure) = release(cluster, &held).await {
                failures.push((held, failure));
                continue;
            }
            has_changed = true;
            if released.insert(held.work.clone()) {
                say(&format!("released {}", held.work))?;
            }
            if let Some(wrapper) = held.waiting_wrapper {
                wrappers.insert(title(&wrapper), wrapper);
            }
        }
        if !has_changed {
            break;
        }
        sleep(BETWEEN_ROUNDS).await;
    }
    let stuck = Vec::from_iter(
        failures
            .iter()
            .map(|(held, _)| held)
            .filter(|held| held.hold.waits()),
    );
    for wrapper in stuck
        .iter()
        .filter_map(|held| held.waiting_wrapper.as_ref())
    {
        wrappers.remove(&title(wrapper));
    }
    // A later installation would find running work that its Wrapper has not admitted, and stop it.
    cluster
        .remove(&Vec::from_iter(wrappers.into_values()))
        .await?;
    failures.iter().for_each(|(_, failure)| warn(failure));
    match stuck.is_empty() {
        true => Ok(()),
        false => Err(InstallError::StillHeld.into()),
    }
}
