//! End-to-end tests beside a real Kueue, on a control plane of their own.
//!
//! `MUSTER_KUEUE` is the path of Kueue's manager, and `MUSTER_KUEUE_CONFIG` that of its `config/` folder. `tests/run`
//! runs these tests when they are set.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod app_wrappers;
mod backend;
mod moving;
mod plain_jobs;
mod quota;
mod yunikorn;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use harness::*;
use quota::*;

static LAB: LazyLock<(Lab, Child)> = LazyLock::new(lab_with_kueue);

fn lab_with_kueue() -> (Lab, Child) {
    let cluster = Cluster::start(Nodes::Simulated, &[]);
    let kueue = start_kueue(&cluster);
    (Lab::new(cluster, &["--no-leader-election"]), kueue)
}

/// Kueue stops when its stdin closes, so it cannot outlive this process.
fn start_kueue(cluster: &Cluster) -> Child {
    let paths = ["MUSTER_KUEUE", "MUSTER_KUEUE_CONFIG"];
    let paths =
        paths.map(|name| std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set")));
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/cluster"));
    command.arg("kueue").arg(&cluster.state).args(paths);
    let mut kueue = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(kueue.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert_eq!(
        line.trim(),
        "ready",
        "Kueue did not start; its own words are above"
    );
    kueue
}

/// A scenario with one node that has room for anything, and a [`LOCAL`] queue of this much CPU.
fn scenario(cpu: &str) -> Scenario {
    let scenario = LAB.0.shared();
    scenario.node("cpu: 64");
    scenario.kueue_quota(cpu);
    scenario
}
