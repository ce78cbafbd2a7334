//! Objects that another operator has left, and objects out of a backup. The test plays that operator.

mod restoring;
mod running;
mod servers;

use crate::harness::*;

pub const KUBEFLOW_LABEL: &str = "sparkoperator.k8s.io/app-name";
pub const APACHE_LABEL: &str = "spark.operator/spark-app-name";
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// Replaces the whole status, whatever Muster has written.
#[track_caller]
pub fn set_status(t: &Scenario, object: &Value, status: Value) -> Value {
    let kind = Kind::of(object);
    t.lab.wait("a write of status", || {
        let mut latest = t.get(kind, object.name());
        latest["status"] = status.clone();
        let path = format!(
            "{}/status?fieldValidation=Strict",
            t.path(kind, object.name())
        );
        t.api()
            .call("PUT", &path, &latest)
            .map_err(|refusal| refusal.message)
    })
}

/// As Velero creates it. Muster holds such an object back, so a test can set its status without a race.
fn as_restored(t: &Scenario, object: Value) -> Value {
    t.queued(object).set(
        "metadata.labels",
        json!({"velero.io/restore-name": "nightly"}),
    )
}

pub fn kubeflow_status(name: &str, state: &str) -> Value {
    let status = json!({
        "applicationState": {"state": state},
        "driverInfo": {"podName": format!("{name}-driver"), "webUIPort": 4040},
        "submissionID": "theirs",
        "executionAttempts": 2,
    });
    if matches!(state, "COMPLETED" | "FAILED") {
        status.set("terminationTime", LONG_AGO)
    } else {
        status
    }
}

pub fn apache_status(state: &str) -> Value {
    let entry = json!({"currentStateSummary": state, "lastTransitionTime": LONG_AGO});
    let attempt = json!({"attemptInfo": {"id": 2}});
    json!({"currentState": entry, "stateTransitionHistory": {"7": entry}, "currentAttemptSummary": attempt})
}

pub fn owned_by(object: Value, owner: &Value) -> Value {
    let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid()});
    object.set("metadata.ownerReferences", json!([reference]))
}

/// A running pod of one CPU.
#[track_caller]
pub fn their_pod(t: &Scenario, app: &Value, label: &str, role: &str) -> Value {
    let pod = t
        .plain_pod(&format!("{}-{role}", app.name()), endless("1"))
        .set(
            "metadata.labels",
            json!({label: app.name(), "spark-role": role}),
        )
        .set("spec.containers.0.name", format!("spark-kubernetes-{role}"));
    t.until(POD, t.create(owned_by(pod, app)).name(), is_running)
}

/// The Job of an AppWrapper, as MCAD creates it from a pod template without labels.
#[track_caller]
pub fn their_job(t: &Scenario, wrapper: &Value) -> Value {
    let labels = json!({"appwrapper.mcad.ibm.com": wrapper.name()});
    let job = wrapper
        .at("spec.resources.GenericItems.0.generictemplate")
        .clone();
    let template = json!({"spec": {"nodeSelector": t.node_labels()}});
    t.create(owned_by(
        job.set("metadata.labels", labels)
            .set("spec.template", template),
        wrapper,
    ))
}
