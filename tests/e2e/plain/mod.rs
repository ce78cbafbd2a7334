//! Plain Jobs, Deployments and pods, queued by a label. This cluster has no admission policy, so these tests show what
//! the controller does by itself.

mod bad_input;
mod commands;
mod custom_kinds;
mod evasion;
mod jobs;
mod pods;
mod services;
mod spark_submit;

use crate::harness::*;
use crate::{LAB, scenario};

/// A scenario whose queue has a `max` of this much CPU.
fn limited(cpu: u32) -> Scenario {
    let t = scenario();
    t.set_queue(&format!(
        "{{max: {{cpu: {cpu}}}, preemption: {{lowerPriority: true}}}}"
    ));
    t
}

/// A wrapper of one pod that has been given its room.
fn blocker<'a>(t: &'a Scenario, cpu: &str) -> Submitted<'a> {
    let w = t.submit(gang("blocker", 1, endless(cpu)));
    w.reaches("Running");
    w
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    object.set(
        "metadata.annotations",
        json!({format!("muster.dev/{key}"): value}),
    )
}

fn uids(pods: &[Value]) -> Vec<&str> {
    pods.iter().map(Json::uid).collect()
}
