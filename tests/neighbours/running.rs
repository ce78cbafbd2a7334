//! Starting the neighbours, each beside a cluster that has Muster as an installation leaves it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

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

/// Runs a command of `tests/lab/cluster`. It stops when its stdin closes, so it cannot outlive this process.
pub fn run_beside(cluster: &Cluster, command: &str, arguments: &[&str]) -> Child {
    let mut child = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/cluster"))
        .arg(command)
        .arg(&cluster.state)
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    assert_eq!(
        line.trim(),
        "ready",
        "{command} {arguments:?} did not start; its own words are above"
    );
    child
}
