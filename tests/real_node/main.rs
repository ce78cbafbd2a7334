//! End-to-end tests with a real kubelet and real containers. `tests/run --real-node` runs them.
//!
//! Muster itself runs in pods, with only the rights that the chart gives it.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod apache;
mod chart;
mod kubeflow;
mod plain;
mod spark;
mod wrappers;

use std::sync::LazyLock;

use harness::*;

static LAB: LazyLock<Lab> = LazyLock::new(|| {
    let cluster = Cluster::empty(Nodes::Real);
    chart::install(&cluster);
    Lab::without_controller(cluster)
});
