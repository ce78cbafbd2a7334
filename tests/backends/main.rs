//! Quota back ends, with the test playing the other system. `tests/neighbours` has the real ones.
//!
//! Their CRDs are stand-ins that take any field. With `MUSTER_PEER_CRDS` naming a folder that has the real ones, as
//! `<group>_<plural>.yaml`, those are installed instead, and a field that they would prune fails a test.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    reason = "a panic is how a test fails, in its helpers too"
)]

#[path = "../harness/mod.rs"]
mod harness;

mod kueue;
mod pod_groups;
mod yunikorn;

use std::sync::LazyLock;

use harness::*;

static LAB: LazyLock<Lab> = LazyLock::new(|| {
    Lab::new(
        Cluster::start(Nodes::Simulated, &[]),
        &[
            "--no-leader-election",
            "--spark-batch-scheduler=volcano,yunikorn",
        ],
    )
});

fn install(kind: Kind, has_status: bool) {
    let mut crd = definition(kind);
    if kind.name == "ResourceFlavor" {
        crd = crd.set("spec.scope", "Cluster");
    }
    if has_status {
        crd = crd.with("spec.versions.0.subresources", "status: {}");
    }
    if let Ok(folder) = std::env::var("MUSTER_PEER_CRDS") {
        let file = format!("{folder}/{}_{}.yaml", crd.text("spec.group"), kind.plural());
        LAB.cluster
            .kubectl(&["apply", "--server-side", "-f", &file], "")
            .unwrap();
        let is_served = || LAB.cluster.kubectl(&["get", crd.name()], "");
        return drop(LAB.wait("the CRD", is_served));
    }
    LAB.cluster.define(&crd);
}

/// A scenario whose queue has this back end, and whose node is too small for the work: that is for the back end to mind.
fn scenario(backend: &str) -> (Scenario, String) {
    let t = LAB.shared();
    let node = t.node("cpu: 1");
    t.set_queue(backend);
    (t, node)
}

impl Scenario {
    #[track_caller]
    fn only(&self, kind: Kind) -> Value {
        self.lab.wait(
            &format!("one {}", kind.name),
            || match &self.list(kind)[..] {
                [one] => Ok(one.clone()),
                other => Err(format!("{} of them", other.len())),
            },
        )
    }

    /// Plays a gang scheduler: binds no pod until `count` that it sees as the gang's are past the gate. Returns them.
    #[track_caller]
    fn bind(
        &self,
        node: &str,
        scheduler: &str,
        count: i64,
        is_member: impl Fn(&Value) -> bool,
    ) -> Vec<Value> {
        let is_waiting = |pod: &Value| {
            pod.text("spec.schedulerName") == scheduler
                && !is_gated(pod)
                && pod.text("spec.nodeName").is_empty()
        };
        let pods = self.until_pods(count as usize, |pod| is_waiting(pod) && is_member(pod));
        for pod in &pods {
            let binding = object(Kind::new("v1", "Binding"), pod.name()).set("target.name", node);
            self.api().must(
                "POST",
                &format!("{}/binding", self.path(POD, pod.name())),
                &binding,
            );
        }
        pods
    }
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    object.at("metadata.annotations")[key]
        .as_str()
        .unwrap_or_default()
}
