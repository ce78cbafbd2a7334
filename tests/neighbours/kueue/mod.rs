//! End-to-end tests beside a real Kueue, on a control plane of their own.
//!
//! `MUSTER_KUEUE` is the path of Kueue's manager, and `MUSTER_KUEUE_CONFIG` that of its `config/` folder. `tests/run`
//! runs these tests when they are set.

mod app_wrappers;
mod backend;
mod moving;
mod plain_jobs;
mod quota;
mod yunikorn;

use std::process::Child;
use std::sync::LazyLock;

use self::quota::*;
use crate::harness::*;
use crate::running::run_beside;

static LAB: LazyLock<(Lab, Child)> = LazyLock::new(lab_with_kueue);

fn lab_with_kueue() -> (Lab, Child) {
    let cluster = Cluster::start(Nodes::Simulated, &[]);
    let kueue = start_kueue(&cluster);
    (Lab::new(cluster, &["--no-leader-election"]), kueue)
}

fn start_kueue(cluster: &Cluster) -> Child {
    let paths = ["MUSTER_KUEUE", "MUSTER_KUEUE_CONFIG"]
        .map(|name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set")));
    run_beside(cluster, "kueue", &[&paths[0], &paths[1]])
}

/// A scenario with one node that has room for anything, and a [`LOCAL`] queue of this much CPU.
fn scenario(cpu: &str) -> Scenario {
    let scenario = LAB.0.shared();
    scenario.node("cpu: 64");
    scenario.kueue_quota(cpu);
    scenario
}
