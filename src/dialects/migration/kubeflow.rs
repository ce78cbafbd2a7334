//! Applications that Kubeflow's own operator has left.

use std::sync::Arc;

use muster_api::{GroupKind, Reason, Span, Time, WrapperStatus};
use muster_workload::lifecycle::retry_after;
use muster_workload::view::Pod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::driver::{self, Driver};
use super::inherited::{InheritedState, Migration, Next, Part, Progress};
use super::json::{count, list, map, time};
use crate::edits::INVALID_EDIT;
use crate::kubeflow::identity::{APP_NAME, suffixed};
use crate::kubeflow::state::{is_to_run, state};
use crate::kubeflow::{restart, wire};
use crate::read::text;

pub struct Operator;

/// What outlives a run and has a name that the next run needs.
fn leftovers(object: &Value, pods: &[Arc<Pod>]) -> Vec<Part> {
    let name = text(&object["metadata"]["name"]);
    let named = |group, kind, suffix: &str| Part {
        kind: GroupKind::fixed(group, kind),
        name: suffixed(name, suffix),
    };
    let mut parts = driver::parts(pods);
    parts.extend([
        named("", "Service", "ui-svc"),
        named("networking.k8s.io", "Ingress", "ui-ingress"),
        named("", "ConfigMap", "prom-conf"),
        Part {
            kind: GroupKind::fixed("policy", "PodDisruptionBudget"),
            name: format!("{name}-driver"),
        },
    ]);
    for port in list(&object["spec"]["driverIngressOptions"])
        .iter()
        .map(|options| &options["servicePort"])
    {
        parts.push(named("", "Service", &format!("driver-{port}")));
        parts.push(named(
            "networking.k8s.io",
            "Ingress",
            &format!("ing-{port}"),
        ));
    }
    parts
}

fn entered(object: &Value, state: &str) -> Value {
    let mut status = object["status"].clone();
    map(&mut status)["applicationState"] = json!({"state": state});
    status
}

/// Sets the total and the count of the first restart rule, which is the one for failed runs.
fn set_retries(record: &mut WrapperStatus, used: u32) {
    (record.retries, record.retries_by_rule) = (used, vec![used]);
}

/// The pause before the next run, if the restart policy allows one after this end.
fn pause(object: &Value, end: &Driver) -> Option<Span> {
    let reason = match end {
        Driver::Succeeded => Reason::Completed,
        Driver::Failed(_) => Reason::ItemFailed,
        Driver::Pending | Driver::Running => return None,
    };
    let policy = wire::RestartPolicy::deserialize(&object["spec"]["restartPolicy"]).ok()?;
    let mut record = WrapperStatus::default();
    if policy.r#type == wire::RestartType::OnFailure {
        set_retries(
            &mut record,
            count(&object["status"]["executionAttempts"]).saturating_sub(1),
        );
    }
    retry_after(&restart::translate(&policy), &mut record, reason)
}

/// What follows SUCCEEDING or FAILING.
fn run_again(object: &Value, pause: Span, remains: &InheritedState) -> Next {
    let mut status = object["status"].clone();
    if time(&status["terminationTime"]).is_some_and(|ended| !remains.clock.passed(ended + pause)) {
        Next::Wait
    } else if let Some(next) = driver::removal(remains) {
        next
    } else {
        status["applicationState"]["state"] = "PENDING_RERUN".into();
        Next::Status(status)
    }
}

impl Migration for Operator {
    fn pod_label(&self) -> &'static str {
        APP_NAME
    }

    fn progress(&self, object: &Value, pods: &[Arc<Pod>]) -> Progress {
        let status = &object["status"];
        match state(status) {
            end @ ("COMPLETED" | "FAILED") => Progress::Ended {
                succeeded: end == "COMPLETED",
                at: time(&status["terminationTime"]),
            },
            "INVALIDATING" | "SUSPENDING" | "SUSPENDED" => {
                Progress::Waiting(leftovers(object, pods))
            }
            _ if !is_to_run(status) || driver::is_submitted(object, pods) => {
                Progress::Running(driver::parts(pods))
            }
            "" => Progress::New,
            _ => Progress::Waiting(leftovers(object, pods)),
        }
    }

    fn follow(&self, object: &Value, remains: &InheritedState) -> Next {
        let before = &object["status"];
        let driver = match state(before) {
            "SUCCEEDING" => Driver::Succeeded,
            "FAILING" => {
                Driver::Failed(text(&before["applicationState"]["errorMessage"]).to_owned())
            }
            _ if let Some(driver) = driver::state(remains, driver::CONTAINER) => driver,
            _ => return Next::ListDrivers,
        };
        let pause = pause(object, &driver);
        if let Some(pause) = pause.filter(|_| matches!(state(before), "SUCCEEDING" | "FAILING")) {
            return run_again(object, pause, remains);
        }
        let next = match driver {
            Driver::Succeeded if pause.is_some() => "SUCCEEDING",
            Driver::Failed(_) if pause.is_some() => "FAILING",
            Driver::Succeeded => "COMPLETED",
            Driver::Failed(_) => "FAILED",
            _ if object["spec"]["suspend"] == true => "SUSPENDING",
            Driver::Running => "RUNNING",
            Driver::Pending if is_to_run(before) => "SUBMITTED",
            Driver::Pending => return Next::Wait,
        };
        let mut status = entered(object, next);
        if let Some((pod, _)) = remains.parts.first() {
            map(&mut status["driverInfo"])["podName"] = pod.name.as_str().into();
        }
        if matches!(driver, Driver::Succeeded | Driver::Failed(_)) {
            status["terminationTime"] = json!(remains.clock.now.whole_seconds());
            let executors = status
                .get_mut("executorState")
                .and_then(Value::as_object_mut);
            for executor in executors.into_iter().flat_map(|all| all.values_mut()) {
                if !matches!(text(executor), "COMPLETED" | "FAILED") {
                    *executor = if driver == Driver::Succeeded {
                        "COMPLETED"
                    } else {
                        "FAILED"
                    }
                    .into();
                }
            }
        }
        if let Driver::Failed(message) = driver {
            status["applicationState"]["errorMessage"] = message.into();
        }
        Next::Status(status)
    }

    fn stopped(&self, object: &Value, why: &str, _now: Time) -> Option<Value> {
        let mut status = entered(object, "SUSPENDING");
        status["applicationState"]["errorMessage"] = why.into();
        Some(status)
    }

    fn carry_over(&self, status: &Value, record: &mut WrapperStatus) {
        if state(status) == "PENDING_RERUN" {
            set_retries(record, count(&status["executionAttempts"]));
        }
    }

    fn warn_of_edit(&self, status: &mut Value, warning: Option<&str>) {
        let runs = matches!(state(status), "SUBMITTED" | "RUNNING" | "UNKNOWN");
        let Some(shown) = status
            .get_mut("applicationState")
            .and_then(Value::as_object_mut)
            .filter(|_| runs)
        else {
            return;
        };
        shown.retain(|key, value| key != "errorMessage" || !text(value).starts_with(INVALID_EDIT));
        shown.extend(warning.map(|warning| ("errorMessage".to_owned(), warning.into())));
    }

    fn invalidated(&self, object: &Value) -> Option<Value> {
        Some(entered(object, "INVALIDATING"))
    }
}
