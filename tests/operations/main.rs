//! The controller as a process: elections, probes, metrics, scope and flags. Each test runs controllers of its own,
//! for its own namespace.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod cable;
mod election;
mod monitoring;
mod replica;
mod scope;
mod starting;

use std::sync::LazyLock;

use harness::*;

/// The lab's own controller serves only `catch_up`.
static LAB: LazyLock<Lab> = LazyLock::new(|| {
    Lab::new(
        Cluster::start(Nodes::Simulated, &[]),
        &["--no-leader-election", "--watch-namespace=default"],
    )
});

fn scenario() -> Scenario {
    let scenario = LAB.shared();
    scenario.node("cpu: 64");
    scenario
}
