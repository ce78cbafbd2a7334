//! Bare pods, alone and in gangs.

use super::*;

fn queue_gang<'a>(t: &'a Scenario, name: &str, size: u32, pods: &[&str]) -> Vec<Plain<'a>> {
    let each = |(index, cpu)| t.queue_plain(gang_pod(name, index, &size.to_string(), endless(cpu)));
    (0..).zip(pods.iter().copied()).map(each).collect()
}

#[test]
fn a_pod_waits_at_the_gate_and_is_not_counted_twice_by_its_resource_quota() {
    let t = limited(1);
    t.quota("team", "hard: {cpu: 2}");
    blocker(&t, "1");
    let step = t.queue_plain(pod("step", gated(endless("1"))));
    step.says("False", "QueueMaxReached", &[&t.queue]);
    assert!(is_gated(&step.get()));

    t.set_queue("max: {cpu: 2}");
    step.says("True", "Admitted", &[]);
    let running = step.until(is_running);
    assert!(running["metadata"]["finalizers"].is_null());
    t.end_pod(&running, 0);
    let w = step.wrapper();
    w.reaches("Completed");
    t.until_usage("{cpu: 1, pods: 1}");
    t.delete(POD, "step");
    t.until_gone(WRAPPER, w.created.name());
}

#[test]
fn a_gang_starts_only_when_it_is_whole_and_fits_whole() {
    let t = LAB.shared();
    t.node("cpu: 4");
    t.node("cpu: 4");
    t.set_queue("max: {cpu: 7}");
    let pods = queue_gang(&t, "mpi", 5, &["1", "1", "1", "1"]);
    pods[3].says("False", "GangIncomplete", &["4 of the gang's 5"]);
    let large = t.queue_plain(gang_pod("mpi", 4, "5", endless("4")));
    large.says("False", "QueueMaxReached", &[]);
    t.until_pods(5, is_gated);

    t.set_queue("max: {cpu: 8}");
    let w = large.wrapper();
    let running = t.running_pods("pods", 5);
    t.end_pod(&running[4], 0);
    t.until_usage("{cpu: 4, pods: 4}");
    t.finish("pods", 4);
    w.reaches("Completed");
    drop((pods, large));
    t.until_gone(WRAPPER, w.created.name());
}

#[test]
fn a_gang_takes_a_replacement_and_fails_once_no_pod_is_left_to_run() {
    let t = limited(2);
    let pods = queue_gang(&t, "mpi", 2, &["1", "1"]);
    let w = pods[0].wrapper();
    t.end_pod(&t.running_pods("pods", 2)[0], 1);
    let _again = t.queue_plain(gang_pod("mpi", 2, "2", endless("1")));
    let running = t.running_pods("pods", 2);
    t.end_pod(&running[0], 0);
    t.end_pod(&running[1], 3);
    w.fails("ItemFailed", &["1 of its 2 pods"]);
    t.until_usage("{}");

    // The next gang of this name is another piece of work.
    let next = [3, 4].map(|index| t.queue_plain(gang_pod("mpi", index, "2", endless("1"))));
    t.finish("pods", 2);
    next[0].wrapper().reaches("Completed");
}

#[test]
fn a_preempted_gang_loses_its_pods_and_its_replacements_wait_whole() {
    let t = limited(2);
    let pods = queue_gang(&t, "low", 2, &["1", "1"]);
    pods[0].wrapper().reaches("Running");
    let urgent = t.queue_plain(annotated(
        pod("urgent", gated(endless("1"))),
        "priority",
        "1",
    ));
    urgent.until(is_running);
    t.until_pods(1, |_| true);

    let again = queue_gang(&t, "low", 2, &["1", "1"]);
    again[0].says("False", "QueueMaxReached", &[]);
    t.finish("pod", 1);
    t.running_pods("pods", 2);
}

#[test]
fn a_pod_that_a_waiting_wrapper_selects_is_left_to_it() {
    let t = limited(1);
    blocker(&t, "1");
    let group = json!({"name": "main", "selector": {"matchLabels": {"app": "a"}}, "podTemplate": endless("1")});
    let w = t.submit(wrapper(
        "room",
        [json!({"name": "room", "taskGroups": [group]})],
    ));
    w.waits("QueueMaxReached", &[]);
    let _pod = t.queue_plain(pod("a", gated(endless("1"))).set("metadata.labels.app", "a"));
    t.finish("blocker", 1);
    t.running_pods("room", 1);
    assert_eq!(t.list(WRAPPER).len(), 2);
}
