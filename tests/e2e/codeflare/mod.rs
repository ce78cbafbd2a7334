//! CodeFlare's v1beta2 AppWrapper. `tests/neighbours/kueue` has it under a real Kueue.

mod bad_input;
mod components;
mod faults;
mod inherited;
mod suspension;

use crate::harness::*;
use crate::scenario;

const LABEL: &str = "workload.codeflare.dev/appwrapper";
const READY: &[&str] = &[
    "QuotaReserved=True",
    "ResourcesDeployed=True",
    "PodsReady=True",
    "Unhealthy=False",
];
const RELEASED: &[&str] = &["QuotaReserved=False", "ResourcesDeployed=False"];

/// A component of a kind that Muster knows only by its declared pod set.
fn report(name: &str, replicas: u32, template: Value) -> Value {
    let template = object(crate::REPORT, name).set("spec.workers", template);
    json!({"template": template, "podSets": [{"path": "template.spec.workers", "replicas": replicas}]})
}

/// Plays the operator of a [`report`], which makes a pod from its template.
fn make_pod(t: &Scenario, report: &str, name: &str) -> Value {
    t.create(pod(
        name,
        t.until_exists(crate::REPORT, report)
            .at("spec.workers")
            .clone(),
    ));
    t.until(POD, name, is_running)
}
