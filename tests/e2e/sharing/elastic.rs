//! A group with `maxMember` grows into free room, and gives pods back before any gang is evicted.

use super::*;

fn elastic(template: Value, min: u32, max: u32) -> Value {
    let name = template.name().to_owned();
    let group =
        json!({"name": "main", "path": "spec.template", "minMember": min, "maxMember": max});
    wrapper(&name, [item(template).set("taskGroups", json!([group]))])
}

#[test]
fn an_elastic_job_loses_exactly_one_pod_to_an_urgent_one_and_gets_it_back() {
    let t = on_node("cpu: 12");
    let pool = running(&t, elastic(job("pool", 12, endless("1")), 2, 12));
    let before = t.running_pods("pool", 12);

    let urgent = running(&t, single("urgent", "1").set("spec.priority", 1));
    assert_mentions(
        pool.until(|record| record["lastShrink"].is_string())
            .text("lastShrink"),
        &["urgent"],
    );
    let after = t.running_pods("pool", 11);
    assert!(
        after
            .iter()
            .all(|pod| before.iter().any(|old| old.uid() == pod.uid())),
        "a pod was replaced"
    );
    t.until_pods(1, is_gated);

    t.finish("urgent", 1);
    urgent.reaches("Completed");
    t.running_pods("pool", 12);
    assert_eq!(t.get(JOB, "pool").number("status.failed"), 0);
    t.finish("pool", 12);
    let record = pool.reaches("Completed");
    assert_eq!(
        (
            record.number("attempt"),
            record.item("pool").number("pods.failed")
        ),
        (1, 0),
        "{record:#}"
    );
}

#[test]
fn an_elastic_group_is_never_taken_below_its_minimum() {
    let t = on_node("cpu: 4");
    let pool = running(&t, elastic(deployment("pool", 4, endless("1")), 2, 4));
    t.running_pods("pool", 4);
    t.submit(single("too-large", "3").set("spec.priority", 1))
        .waits("NodesFull", &[]);
    t.catch_up();
    t.running_pods("pool", 4);

    running(&t, single("urgent", "2").set("spec.priority", 2));
    t.running_pods("pool", 2);
    assert_untouched(&pool);
}

#[test]
fn a_job_and_a_deployment_grow_to_max_member_as_room_allows() {
    let t = on_node("cpu: 64");
    t.set_queue("max: {cpu: 8}");
    let pods = t.record(POD);
    running(
        &t,
        elastic(
            job("batch", 1, endless("1")).set("spec.completions", 100),
            1,
            5,
        ),
    );
    t.running_pods("batch", 5);
    running(&t, elastic(deployment("serve", 1, endless("1")), 1, 6));
    t.running_pods("serve", 3);
    t.catch_up();
    assert_eq!(
        pods.peak(|pods| pods.iter().filter(|pod| !is_gated(pod)).count()),
        8
    );

    t.set_queue("max: {cpu: 64}");
    t.running_pods("serve", 6);
    t.until_usage("{cpu: 11, pods: 11}");
}
