//! Each kind of item is named, booked and started as its own controller needs.

use crate::harness::*;
use crate::{LAB, scenario};

fn unnamed(name: &str, template: Value) -> Value {
    item(template.set("metadata.name", name)).set("template.metadata", yaml("{}"))
}

#[test]
fn a_job_whose_template_is_suspended_runs_once_it_is_admitted() {
    let t = scenario();
    let w = t.submit(wrapper("work", [job("work", 2, endless("1")).set("spec.suspend", true)]));
    t.finish("work", 2);
    w.reaches("Completed");
}

#[test]
fn unnamed_items_of_a_wrapper_with_a_long_name_run() {
    let t = scenario();
    let indexed = job("a", 2, endless("1")).set("spec.completionMode", "Indexed");
    let set = deployment("b", 1, endless("1")).set("kind", "StatefulSet");
    let items = [unnamed("indexed", indexed), unnamed("set", set), unnamed("service", service("c", "b"))];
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
    t.submit(wrapper("work", [deployment("work", 1, endless("1").set("spec.nodeName", named.as_str()))]))
        .reaches("Running");
    t.patch(DEPLOYMENT, "work", yaml("spec: {replicas: 3}"));
    assert!(t.running_pods("work", 2).iter().all(|pod| pod.text("spec.nodeName") == named));
    t.until_pods(1, is_gated);
    t.until_usage("{cpu: 2, pods: 2}");
}

#[test]
fn a_max_member_above_the_limit_is_refused() {
    let t = scenario();
    let elastic = |most: u32| {
        let groups = yaml(&format!("[{{name: main, maxMember: {most}}}]"));
        t.queued(wrapper("work", [item(job("work", 1, endless("1"))).set("taskGroups", groups)]))
    };
    assert_mentions(t.try_create(&elastic(20_001)).unwrap_err().message, &["maxMember", "20000"]);
    t.create(elastic(20_000));
}
