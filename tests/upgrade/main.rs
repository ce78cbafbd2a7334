//! Today's Muster on objects that a release has stored. `docs/development/testing.md` says how to capture them.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod capture;
mod dialects;
mod fixtures;
mod upgrading;

use harness::*;

/// The namespace and queue of most work.
const WORK: &str = "work";
/// A namespace that has been given a queue, and whose work runs in `root.default`.
const TEAM: &str = "team";
/// The queue that work waits in, until the test lifts its `max`.
const FULL: &str = "root.full";

/// One way to install Muster. The two AppWrappers of CodeFlare have one CRD name, so a cluster has only one of them.
struct Setup {
    name: &'static str,
    install_flags: &'static [&'static str],
    controller_flags: &'static [&'static str],
}

const DEFAULT: Setup = Setup {
    name: "default",
    install_flags: &[],
    controller_flags: &["--no-leader-election"],
};
const MCAD_1: Setup = Setup {
    name: "v1beta1-mcad1",
    install_flags: &["--codeflare-api=v1beta1"],
    ..DEFAULT
};
const MCAD_2: Setup = Setup {
    name: "v1beta1-mcad2",
    controller_flags: &["--no-leader-election", "--mcad-version=2"],
    ..MCAD_1
};

impl Setup {
    fn install(&self, binary: &str, cluster: &Cluster, more: &[&str]) {
        let arguments = [&["install", "--no-controller"], self.install_flags, more].concat();
        run_installer(binary, Some(cluster), &arguments).unwrap();
    }
}

/// The engine's status, which is null for an object that is no wrapper.
fn record(object: &Value) -> &Value {
    object.at(if Kind::of(object) == WRAPPER {
        "status"
    } else {
        "status.wrapper"
    })
}

/// Ends the pods of a wrapper that their node has taken up. Executors and Deployments' pods are for Muster to stop.
fn end_pods(t: &Scenario, pods: &[Value], wrapper: &Value, code: i32) {
    let is_own = |pod: &&Value| pod.label("muster.dev/wrapper-uid") == wrapper.uid();
    let is_task =
        |pod: &&Value| pod.label("spark-role") != "executor" && pod.label("app").is_empty();
    let has_begun = |pod: &&Value| is_live(pod) && pod.at("status.startTime").is_string();
    let is_staying = |pod: &&Value| pod.at("metadata.deletionTimestamp").is_null();
    pods.iter()
        .filter(is_own)
        .filter(is_task)
        .filter(has_begun)
        .filter(is_staying)
        .for_each(|pod| t.end_pod(pod, code));
}
