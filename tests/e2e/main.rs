//! End-to-end tests, on a real control plane with simulated nodes.
//!
//! Tests that need a cluster to themselves take turns on a second one, while the others go on. That takes more threads
//! than there are such tests, as `tests/run` gives.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod admission_nodes;
mod admission_order;
mod admission_queues;
mod admission_quotas;
mod apache;
mod bad_input;
mod cli_look;
mod cli_submit;
mod cli_why;
mod codeflare;
mod completion;
mod connecting;
mod dashboard;
mod devices;
mod effective_request;
mod exclusive;
mod flavors;
mod item_options;
mod kubectl;
mod kubeflow;
mod mcad;
mod moving;
mod node_fit;
mod ownership;
mod pipelines;
mod plain;
mod promises;
mod provisioning;
mod retention;
mod retries;
mod rights;
mod scale_down;
mod schedules;
mod schema;
mod sharing;
mod spark_items;
mod spark_servers;
mod steering;
mod suspension;
mod task_groups;
mod timeouts;
mod yunikorn;

use std::ops::Deref;
use std::sync::LazyLock;

use harness::*;

/// A kind that Muster knows nothing about.
const REPORT: Kind = Kind::new("example.com/v1", "Report");

const FLAGS: &[&str] = &[
    // Or each kill would cost the rest of a lease.
    "--no-leader-election",
    "--allow-kind=Report.example.com",
    "--spark-driver-pdb",
    "--spark-history-url=https://history.example.com",
    "--spark-ingress-url-format=spark.example.com/{{ $appNamespace }}/{{$appName}}",
];

static LAB: Labs = Labs {
    shared: LazyLock::new(lab),
    exclusive: LazyLock::new(lab_with_toleration_plugin),
};

/// Dereferences to the lab that most tests share.
struct Labs {
    shared: LazyLock<Lab>,
    exclusive: LazyLock<Lab>,
}

impl Labs {
    fn exclusive(&'static self) -> Scenario {
        self.exclusive.exclusive()
    }
}

impl Deref for Labs {
    type Target = Lab;

    fn deref(&self) -> &Lab {
        &self.shared
    }
}

fn lab() -> Lab {
    Lab::new(
        Cluster::start(Nodes::Simulated, &[definition(REPORT)]),
        FLAGS,
    )
}

/// The two labs differ in this admission plugin, so that both cases are tested.
fn lab_with_toleration_plugin() -> Lab {
    let flag = "--enable-admission-plugins=ExtendedResourceToleration";
    Lab::new(Cluster::with_api_flag(flag, &[definition(REPORT)]), FLAGS)
}

/// A scenario with one node that has room for anything.
fn scenario() -> Scenario {
    roomy(LAB.shared())
}

fn roomy(scenario: Scenario) -> Scenario {
    scenario.node("cpu: 64");
    scenario
}
