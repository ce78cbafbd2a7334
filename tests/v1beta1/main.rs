//! `workload.codeflare.dev/v1beta1`, whose CRD takes the place of v1beta2's and so needs control planes of its own.
//!
//! Tests of either behaviour follow the cases of that MCAD's own suites. What MCAD 1's has in common with
//! `mcad.ibm.com` is in `tests/e2e/mcad.rs`.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod both;
mod first;
mod installing;
mod moving;
mod second;

use std::sync::LazyLock;

use harness::*;

const POD_GROUP: Kind = Kind::new("scheduling.sigs.k8s.io/v1alpha1", "PodGroup");

static FIRST: LazyLock<Lab> = LazyLock::new(|| lab(&[]));
static SECOND: LazyLock<Lab> = LazyLock::new(|| lab(&["--mcad-version=2"]));

fn lab(flags: &'static [&'static str]) -> Lab {
    let cluster = Cluster::empty(Nodes::Simulated);
    muster(
        Some(&cluster),
        &["install", "--no-controller", "--codeflare-api=v1beta1"],
    )
    .unwrap();
    let unapproved = json!({"api-approved.kubernetes.io": "unapproved"});
    cluster.define(&definition(POD_GROUP).set("metadata.annotations", unapproved));
    Lab::new(cluster, flags)
}

fn scenario(lab: &'static Lab, nodes: &[&str]) -> Scenario {
    let t = lab.shared();
    nodes.iter().for_each(|size| drop(t.node(size)));
    t
}

fn work(name: &str, items: impl IntoIterator<Item = Value>) -> Value {
    app_wrapper(name, items).set("apiVersion", V1BETA1.api_version)
}

/// A Deployment of two pods.
fn pair(name: &str, cpu: &str) -> Value {
    work(name, [untracked(deployment(name, 2, endless(cpu)))])
}

fn task(name: &str, template: Value) -> Value {
    tracked(job(name, 1, template), "Complete")
}
