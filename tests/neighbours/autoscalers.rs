//! The node autoscalers. Each has one pool of nodes with 4 CPUs, which the tests use in turn.

use std::sync::LazyLock;

use crate::harness::*;
use crate::running::Beside;

const REQUEST: Kind = Kind::new("autoscaling.x-k8s.io/v1", "ProvisioningRequest");

#[track_caller]
fn until_nodes(t: &Scenario, count: usize) -> Vec<Value> {
    t.lab
        .wait(&format!("{count} nodes"), || match t.list(NODE) {
            nodes if nodes.len() == count => Ok(nodes),
            nodes => Err(json!(nodes).to_string()),
        })
}

/// `more` has further fields of the pool.
fn with_empty_pool(lab: &'static Lab, more: &str) -> Scenario {
    let t = lab.exclusive();
    let pool =
        format!("{{nodeLabels: {{pool: grows}}, largestNode: {{cpu: 4, memory: 15Gi}}, {more}}}");
    t.set_queue(&format!("{{nodeSelector: null, elasticPools: [{pool}]}}"));
    until_nodes(&t, 0);
    t
}

fn a_gang_grows_the_pool_from_zero_and_it_shrinks_afterwards(t: &Scenario) {
    let w = t.submit(wrapper(
        "work",
        [job("large", 2, endless("3")), job("small", 2, endless("1"))],
    ));
    w.runs_attempt(1);
    t.until_pods(4, is_running);
    // This gang has room on no node, and the first gang's nodes stay as they are.
    let second = t.submit(gang("second", 2, endless("4")));
    second.runs_attempt(1);
    [("large", 2), ("small", 2), ("second", 2)]
        .into_iter()
        .for_each(|(item, pods)| t.finish(item, pods));
    w.reaches("Completed");
    second.reaches("Completed");
    until_nodes(t, 0);
}

/// Each node is left with one small pod of the gang, and all of those would fit on one node.
fn scale_down_leaves_a_running_gang_alone(t: &Scenario, is_plain: bool) {
    let filler = t.submit(gang("filler", 3, endless("3")));
    filler.runs_attempt(1);
    let work = job("work", 3, endless("1"));
    let plain = is_plain.then(|| t.queue_plain(suspended(work.clone())));
    let w = plain
        .as_ref()
        .map_or_else(|| t.submit(wrapper("work", [work])), Plain::wrapper);
    w.runs_attempt(1);
    let is_work = |pod: &Value| pod.label("job-name") == "work" && is_running(pod);
    let before = t.until_pods(3, is_work);
    let spare = t.submit(gang("spare", 1, endless("4")));
    spare.runs_attempt(1);
    t.finish("filler", 3);
    t.finish("spare", 1);
    // The empty node goes, which shows that the autoscaler has looked. The others get four times as long as it needs.
    t.lab.wait("a node to go", || {
        (t.list(NODE).len() < 4).then_some(()).ok_or(String::new())
    });
    t.until_seconds_after(jiff::Timestamp::now(), 30);
    assert_eq!(t.until_pods(3, is_work), before);
    before.iter().for_each(|pod| t.end_pod(pod, 0));
    assert_eq!(w.reaches("Completed").number("attempt"), 1);
    until_nodes(t, 0);
}

macro_rules! with_pending_pods {
    ($needs:literal) => {
        #[test]
        #[ignore = $needs]
        fn a_gang_grows_the_pool_from_zero_and_it_shrinks_afterwards() {
            super::a_gang_grows_the_pool_from_zero_and_it_shrinks_afterwards(&with_empty_pool(
                &LAB.lab, "",
            ));
        }

        #[test]
        #[ignore = $needs]
        fn scale_down_leaves_a_wrappers_pods_alone() {
            scale_down_leaves_a_running_gang_alone(&with_empty_pool(&LAB.lab, ""), false);
        }

        #[test]
        #[ignore = $needs]
        fn scale_down_leaves_a_plain_jobs_pods_alone() {
            scale_down_leaves_a_running_gang_alone(&with_empty_pool(&LAB.lab, ""), true);
        }
    };
}

mod karpenter {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["karpenter"]));
    with_pending_pods!("needs MUSTER_KARPENTER");
}

mod cluster_autoscaler {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["cluster-autoscaler"]));
    with_pending_pods!("needs MUSTER_CLUSTER_AUTOSCALER");

    const ATOMIC: &str = "provisioningClass: best-effort-atomic-scale-up.autoscaling.x-k8s.io";

    #[test]
    #[ignore = "needs MUSTER_CLUSTER_AUTOSCALER"]
    fn a_provisioning_request_brings_the_nodes_before_any_pod_exists() {
        let t = with_empty_pool(&LAB.lab, ATOMIC);
        let (requests, pods) = (t.record(REQUEST), t.record(POD));
        let w = t.submit(wrapper(
            "work",
            [job("large", 2, endless("4")), job("small", 4, endless("1"))],
        ));
        w.runs_attempt(1);
        let changes = requests.changes();
        let provisioned = changes
            .iter()
            .find(|change| change.object["status"].holds("Provisioned"));
        assert!(provisioned.unwrap().object.revision() < pods.created()[0].revision());
        assert_eq!(requests.created().len(), 1);
        until_nodes(&t, 3);
        t.finish("large", 2);
        t.finish("small", 4);
        w.reaches("Completed");
        t.until_gone(REQUEST, requests.created()[0].name());
        until_nodes(&t, 0);
    }

    #[test]
    #[ignore = "needs MUSTER_CLUSTER_AUTOSCALER"]
    fn a_request_for_more_than_the_pool_can_have_adds_no_node_and_starts_no_pod() {
        let t = with_empty_pool(&LAB.lab, ATOMIC);
        let (nodes, pods) = (t.record(NODE), t.record(POD));
        let w = t.submit(gang("work", 9, endless("4")));
        let record = w.until(|record| record.text("message").contains("CapacityIsNotFound"));
        assert_eq!(record["reason"], "Provisioning");
        assert_eq!((nodes.created().len(), pods.created().len()), (0, 0));
    }
}
