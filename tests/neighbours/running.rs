//! Starting the neighbours, each beside a cluster that has Muster as an installation leaves it.

use std::process::Child;

use crate::harness::*;

/// A lab, and the neighbours that run for as long as it exists.
pub struct Beside {
    pub lab: Lab,
    _neighbours: Vec<Child>,
}

impl Beside {
    pub fn start(names: &[&str]) -> Self {
        Self::on(Cluster::isolated(), names)
    }

    pub fn on(cluster: Cluster, names: &[&str]) -> Self {
        let start = |name: &&str| run_beside(&cluster, "neighbour", &[name]);
        let neighbours = names.iter().map(start).collect();
        muster(Some(&cluster), &["install", "--no-controller"]).unwrap();
        Self {
            lab: Lab::requiring_policy(cluster, &["--no-leader-election"]),
            _neighbours: neighbours,
        }
    }
}

/// Runs a command of `tests/lab/cluster` beside this cluster, and waits until it is ready.
pub fn run_beside(cluster: &Cluster, command: &str, arguments: &[&str]) -> Child {
    let (child, line) =
        Cluster::start_script(|script| script.arg(command).arg(&cluster.state).args(arguments));
    assert_eq!(
        line.trim(),
        "ready",
        "{command} {arguments:?} did not start; its own words are above"
    );
    child
}
