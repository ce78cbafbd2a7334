//! The Connect servers and standalone clusters that the Spark operators have left.
//!
//! Each runs on untouched until it is edited, suspended, preempted or loses its main object. It is then marked as not
//! started, which has its objects deleted and Muster start it anew.

use std::sync::Arc;

use muster_api::{GroupKind, Labelled, Time};
use muster_workload::view::Pod;
use serde_json::{Value, json};

use super::apache::with_state;
use super::inherited::{InheritedState, LiveRead, Migration, Next, Part, Progress};
use super::json::{map, time};
use crate::apache::state::{Stage, Summary, stage};
use crate::read::text;
use crate::spark::ROLE_LABEL;
use crate::spark_cluster::names::{self as cluster, AUTOSCALER, BUDGET, MASTER, POLICY, WORKER};
use crate::spark_connect::names::{self as connect, SERVER_ROLE};
use crate::spark_connect::status::{NOT_READY, PROVISIONING, READY};

const SERVICE: GroupKind = GroupKind::fixed("", "Service");
const STATEFUL_SET: GroupKind = GroupKind::fixed("apps", "StatefulSet");

pub struct Connect;
pub struct Cluster;

fn part(object: &Value, kind: GroupKind, suffix: &str) -> Part {
    let name = format!("{}-{suffix}", text(&object["metadata"]["name"]));
    Part { kind, name }
}

fn has_lost_a_part(remains: &InheritedState) -> bool {
    remains.parts.iter().any(|(_, reading)| match reading {
        LiveRead::Present(part) => matches!(text(&part["status"]["phase"]), "Succeeded" | "Failed"),
        other => *other == LiveRead::Absent,
    })
}

fn with_server_state(object: &Value, state: &str) -> Value {
    let mut status = object["status"].clone();
    map(&mut status)["state"] = state.into();
    status
}

impl Migration for Connect {
    fn pod_label(&self) -> &'static str {
        connect::NAME_LABEL
    }

    fn progress(&self, object: &Value, pods: &[Arc<Pod>]) -> Progress {
        let (status, server) = (&object["status"], part(object, GroupKind::POD, "server"));
        let created = time(&object["metadata"]["creationTimestamp"]).unwrap_or_default();
        let is_own_server = |pod: &Arc<Pod>| {
            pod.info.labels.label(ROLE_LABEL) == Some(SERVER_ROLE) && pod.created >= created
        };
        match text(&status["state"]) {
            "" if !pods.iter().any(is_own_server) => Progress::New,
            "" | READY | NOT_READY => Progress::Running(vec![server]),
            _ => {
                let mut service = part(object, SERVICE, "server");
                if let Some(own) = status["server"]["serviceName"].as_str() {
                    service.name = own.into();
                }
                Progress::Waiting(vec![
                    server,
                    service,
                    part(object, GroupKind::fixed("", "ConfigMap"), "conf"),
                ])
            }
        }
    }

    fn follow(&self, object: &Value, remains: &InheritedState) -> Next {
        let serves =
            |pod: &Arc<Pod>| pod.info.labels.label(ROLE_LABEL) == Some(SERVER_ROLE) && pod.ready;
        let state = match remains.pods.iter().any(serves) {
            _ if has_lost_a_part(remains) => PROVISIONING,
            true => READY,
            false => NOT_READY,
        };
        Next::Status(with_server_state(object, state))
    }

    fn stopped(&self, object: &Value, why: &str, now: Time) -> Option<Value> {
        let mut status = with_server_state(object, PROVISIONING);
        status["conditions"] = json!([{
            "type": "ServerPodReady", "status": "False", "reason": "ServerPodNotReady", "message": why,
            "lastTransitionTime": now.whole_seconds(),
        }]);
        Some(status)
    }

    fn invalidated(&self, object: &Value) -> Option<Value> {
        Some(with_server_state(object, PROVISIONING))
    }
}

impl Migration for Cluster {
    fn pod_label(&self) -> &'static str {
        cluster::NAME_LABEL
    }

    fn finalizers(&self) -> &'static [&'static str] {
        &["sparkclusters.spark.apache.org/finalizer"]
    }

    fn progress(&self, object: &Value, pods: &[Arc<Pod>]) -> Progress {
        let (state, sets) = (
            &object["status"]["currentState"],
            [MASTER, WORKER].map(|role| part(object, STATEFUL_SET, role)),
        );
        match stage(&object["status"]) {
            Stage::Waiting if state.is_null() && pods.is_empty() => Progress::New,
            Stage::Waiting => {
                let others = [
                    (SERVICE, "master-svc"),
                    (SERVICE, "worker-svc"),
                    (POLICY, WORKER),
                    (AUTOSCALER, "worker-hpa"),
                    (BUDGET, "worker-pdb"),
                ];
                let others = others.map(|(kind, suffix)| part(object, kind, suffix));
                Progress::Waiting(sets.into_iter().chain(others).collect())
            }
            Stage::Running => Progress::Running(sets.into()),
            _ => Progress::Ended {
                succeeded: false,
                at: time(&state["lastTransitionTime"]),
            },
        }
    }

    fn follow(&self, object: &Value, remains: &InheritedState) -> Next {
        let why = has_lost_a_part(remains).then_some("one of its StatefulSets is gone");
        why.and_then(|why| self.stopped(object, why, remains.clock.now))
            .map_or(Next::Wait, Next::Status)
    }

    fn stopped(&self, object: &Value, why: &str, now: Time) -> Option<Value> {
        Some(with_state(&object["status"], Summary::Submitted, why, now))
    }

    fn invalidated(&self, object: &Value) -> Option<Value> {
        let last = time(&object["status"]["currentState"]["lastTransitionTime"]);
        self.stopped(object, "its spec was edited", last.unwrap_or_default())
    }
}
