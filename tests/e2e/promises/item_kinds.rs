//! Each kind of item is named, booked and started as its own controller needs.

use crate::harness::*;
use crate::{LAB, scenario};

fn unnamed(name: &str, template: Value) -> Value {
    item(template.set("metadata.name", name)).set("template.metadata", yaml("{}"))
}

#[test]
fn a_job_whose_template_is_suspended_runs_once_it_is_admitted() {
    let t = scenario();
    let w = t.submit(wrapper(
        "work",
        [job("work", 2, endless("1")).set("spec.suspend", true)],
    ));
    t.finish("work", 2);
    w.reaches("Completed");
}

#[test]
fn unnamed_items_of_a_wrapper_with_a_long_name_run() {
    let t = scenario();
    let indexed = job("a", 2, endless("1")).set("spec.completionMode", "Indexed");
    let set = deployment("b", 1, endless("1")).set("kind", "StatefulSet");
    let items = [
        unnamed("indexed", indexed),
        unnamed("set", set),
        unnamed("service", service("c", "b")),
    ];
    let w = t.submit(wrapper(&format!("7b.{}", "x".repeat(57)), items));
    t.running_pods("indexed", 2);
    t.running_pods("set", 1);
    w.runs_attempt(1);
}

#[test]
fn pods_that_name_their_node_run_there_and_stay_within_the_queues_max() {
    let t = LAB.shared();
    let [_, named] = ["cpu: 8", "cpu: 4"].map(|size| t.node(size));
    t.set_queue("max: {cpu: 2}");
    t.submit(wrapper(
        "work",
        [deployment(
            "work",
            1,
            endless("1").set("spec.nodeName", named.as_str()),
        )],
    ))
    .reaches("Running");
    t.patch(DEPLOYMENT, "work", yaml("spec: {replicas: 3}"));
    assert!(
        t.running_pods("work", 2)
            .iter()
            .all(|pod| pod.text("spec.nodeName") == named)
    );
    t.until_pods(1, is_gated);
    t.until_usage("{cpu: 2, pods: 2}");
}

#[test]
fn a_max_member_above_the_limit_is_refused() {
    let t = scenario();
    let elastic = |most: u32| {
        let groups = yaml(&format!("[{{name: main, maxMember: {most}}}]"));
        t.queued(wrapper(
            "work",
            [item(job("work", 1, endless("1"))).set("taskGroups", groups)],
        ))
    };
    assert_mentions(
        t.try_create(&elastic(20_001)).unwrap_err().message,
        &["maxMember", "20000"],
    );
    t.create(elastic(20_000));
}

/// A gated pod as KubeRay makes it from the template of `head`.
fn redis_cleanup(t: &Scenario, head: &Value, name: &str, cpu: &str) -> Value {
    let labels = head["metadata"]["labels"]
        .clone()
        .set("", json!({"ray.io/node-type": "redis-cleanup"}));
    let metadata = json!({"labels": labels, "annotations": head["metadata"]["annotations"]});
    let template = endless(cpu)
        .set("metadata", metadata)
        .with("spec.schedulingGates", "[name: muster.dev/admission]");
    t.create(t.plain_pod(name, template))
}

#[test]
fn one_small_redis_cleanup_pod_runs_after_its_attempt_once_the_queue_has_room() {
    for is_deleted in [false, true] {
        let t = scenario();
        let w = t.submit(gang("head", 1, endless("1")));
        let head = t.running_pods("head", 1).remove(0);
        if is_deleted {
            w.delete()
        } else {
            w.set_spec("suspend: true")
        }
        t.until_gone(POD, head.name());
        t.set_queue("max: {cpu: 100m}");
        for name in ["first", "second"] {
            redis_cleanup(&t, &head, name, "200m");
        }
        t.catch_up();
        t.until_pods(2, is_gated);

        t.set_queue("max: {cpu: 10}");
        t.running_pods("head", 1);
        t.until_usage("{cpu: 200m, pods: 1}");
        t.catch_up();
        t.until_pods(1, is_gated);
        t.finish("head", 1);
        t.finish("head", 1);
        redis_cleanup(&t, &head, "large", "2");
        t.catch_up();
        assert!(t.find(POD, "large").is_none_or(|pod| is_gated(&pod)));
    }
}
