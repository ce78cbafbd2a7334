//! YuniKorn as a back end.

use crate::*;

fn said<'a>(pod: &'a Value, key: &str) -> &'a str {
    annotation(pod, &format!("yunikorn.apache.org/{key}"))
}

#[test]
fn driver_and_executors_carry_one_application_and_its_task_groups_also_inside_another_wrapper() {
    let (t, node) = scenario("backend: {name: YuniKorn}");
    let w = t.submit(wrapper(
        "etl",
        [kubeflow_spark("pi").set("spec.executor.instances", 2)],
    ));
    let driver = t.bind(&node, "yunikorn", 1, |_| true).remove(0);
    let groups = yaml(said(&driver, "task-groups"));
    let sizes = groups
        .list("")
        .iter()
        .map(|group| (group.number("minMember"), &group["minResource"]));
    let each = yaml("{cpu: '1', memory: 1408Mi}");
    assert_eq!(Vec::from_iter(sizes), [(1, &each), (2, &each)]);
    assert_eq!(groups[0]["nodeSelector"], t.node_labels());
    assert_eq!(said(&driver, "task-group-name"), groups.text("0.name"));
    assert_eq!(driver.label("yunikorn.apache.org/queue"), t.queue);

    let id = driver.label("yunikorn.apache.org/app-id");
    assert!(id.starts_with("etl-"));
    // YuniKorn reads a pod as it is created.
    for executor in t.driver("pi-driver").ask_for(2) {
        assert_eq!(executor.label("yunikorn.apache.org/app-id"), id);
        assert_eq!(said(&executor, "task-groups"), said(&driver, "task-groups"));
        assert_eq!(said(&executor, "task-group-name"), groups.text("1.name"));
    }
    t.bind(&node, "yunikorn", 2, |_| true);
    w.runs_attempt(1);
}

#[test]
fn each_attempt_is_an_application_of_its_own_and_a_later_stage_has_no_placeholders() {
    let (t, node) = scenario("backend: {name: YuniKorn, queue: root.batch}");
    let later = item(job("later", 1, endless("1"))).set("after", vec!["first"]);
    let manifest = wrapper("work", [item(job("first", 1, endless("1"))), later]);
    let w = t.submit(manifest.with(
        "spec.restart",
        "{policy: OnFailure, backoff: {initial: 1ms}}",
    ));
    let first = t.bind(&node, "yunikorn", 1, |_| true).remove(0);
    t.fail("first");
    let second = t.bind(&node, "yunikorn", 1, |_| true).remove(0);
    t.finish("first", 1);
    let later = t.bind(&node, "yunikorn", 1, |_| true).remove(0);

    let [one, two, three] =
        [&first, &second, &later].map(|pod| pod.label("yunikorn.apache.org/app-id"));
    assert!(one != two && two == three);
    assert_eq!(yaml(said(&later, "task-groups")).list("").len(), 1);
    assert_eq!(
        (said(&later, "task-group-name"), said(&later, "queue")),
        ("", "root.batch")
    );
    assert_mentions(&w.record()["warnings"], &["later", "holds no room"]);
}
