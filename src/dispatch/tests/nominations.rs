//! When a gang's pods can do without a nomination.

use super::manifests::{Cluster, job};
use super::world::key;

const GPU: &str = "containers: [{name: a, resources: {limits: {example.com/gpu: 1}}}]";
const LARGE: &str = "containers: [{name: a, resources: {requests: {cpu: 2}}}]";

/// `others` are the pod specs of gangs that were admitted earlier, and have no pods yet.
fn skips(nodes: usize, others: &[&str], items: &[String]) -> bool {
    let mut cluster = Cluster::default();
    cluster.set_queue("{}");
    for index in 0..nodes {
        let name = format!("n{index}");
        cluster.add_node(&name, 16, "zone: a");
        let mut node = cluster.nodes[name.as_str()].clone();
        node.allocatable
            .add(&muster_api::testing::amounts("example.com/gpu: 8"));
        cluster.set_node(&name, node);
    }
    for (index, spec) in others.iter().enumerate() {
        let name = format!("other{index}");
        cluster.submit(&name, &[job("a", 2, spec)]).unwrap();
    }
    cluster.submit("own", items).unwrap();
    cluster.dispatcher.may_skip_nomination(&key("own"), false)
}

#[test]
fn only_a_gang_like_every_assumed_pod_on_a_small_cluster_with_idle_nodes_skips_it() {
    let (plain, elsewhere) = ("restartPolicy: Never", "nodeSelector: {zone: a}");
    let own = [job("a", 4, plain)];
    assert!(skips(3, &[], &own) && skips(100, &[plain], &own));
    assert!(!skips(2, &[], &own), "only one node is idle");
    assert!(!skips(101, &[], &own), "not every node is scored");
    assert!(!skips(9, &[LARGE], &own) && !skips(9, &[elsewhere], &own));
    assert!(!skips(9, &[], &[job("a", 4, GPU)]));
    assert!(!skips(9, &[], &[job("a", 4, plain), job("b", 1, LARGE)]));
}
