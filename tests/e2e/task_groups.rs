//! How pods come to be charged: by a template's path or by a selector, within the gang or beyond it.

use crate::harness::*;
use crate::{REPORT, scenario};

/// Waits until this many pods run and this many are gated, and checks that it stays so.
#[track_caller]
fn assert_pods(t: &Scenario, running: usize, gated: usize) {
    t.until_pods(running, is_running);
    t.until_pods(gated, is_gated);
    t.catch_up();
    assert_eq!(
        t.list(POD).iter().filter(|pod| is_gated(pod)).count(),
        gated
    );
}

fn elastic(replicas: u32, group: &str) -> Value {
    let group = yaml(group).set("name", "main");
    wrapper(
        "elastic",
        [item(deployment("web", replicas, endless("1"))).set("taskGroups", vec![group])],
    )
}

#[test]
fn pods_beyond_min_member_start_as_the_queue_has_room_up_to_max_member() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    t.submit(elastic(5, "{minMember: 2, maxMember: 4}"))
        .reaches("Running");
    assert_pods(&t, 3, 2);
    t.until_usage("{cpu: 3, pods: 3}");
    t.set_queue("max: {cpu: 10}");
    assert_pods(&t, 4, 1);
    t.until_usage("{cpu: 4, pods: 4}");
}

#[test]
fn a_pod_beyond_min_member_does_not_go_before_a_waiting_gang() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    t.submit(gang("first", 1, endless("1"))).reaches("Running");
    t.submit(elastic(2, "minMember: 1")).reaches("Running");
    let waiting = t.submit(gang("waiting", 1, endless("1")));
    waiting.waits("QueueMaxReached", &[]);

    t.finish("first", 1);
    waiting.reaches("Running");
    assert_pods(&t, 2, 1);
    t.finish("waiting", 1);
    t.running_pods("web", 2);
}

#[test]
fn min_resource_is_booked_where_it_is_more_than_the_template_asks() {
    let t = scenario();
    t.submit(elastic(2, "minResource: {cpu: 0.5, memory: 1Gi}"))
        .reaches("Running");
    t.until_usage("{cpu: 2, memory: 2Gi, pods: 2}");
}

#[test]
fn a_stateful_set_that_makes_its_pods_one_by_one_starts() {
    let t = scenario();
    let set = deployment("ordered", 3, endless("1"))
        .set("kind", "StatefulSet")
        .set("spec.serviceName", "ordered");
    t.submit(wrapper("work", [set])).runs_attempt(1);
    t.running_pods("ordered", 3);
}

/// A wrapper of a custom kind with a gang of two, and the pod template that its operator finds in the object.
fn operated(t: &Scenario) -> (Submitted<'_>, Value) {
    let report = item(object(REPORT, "report").set("spec.podTemplate", endless("1")))
        .with(
            "completeWhen",
            "[{field: status.phase, values: [Published]}]",
        )
        .with(
            "taskGroups",
            "[{name: writers, path: spec.podTemplate, minMember: 2}]",
        );
    let w = t.submit(wrapper("work", [report]));
    (
        w,
        t.until_exists(REPORT, "report")["spec"]["podTemplate"].take(),
    )
}

#[test]
fn a_custom_kind_runs_the_pods_of_a_declared_path() {
    let t = scenario();
    let (w, template) = operated(&t);
    assert!(is_gated(&template));
    t.create(pod("first", template.clone()));
    t.running_pods("report", 1);
    w.stays("Starting");
    t.until_usage("{cpu: 2, pods: 2}");

    t.create(pod("second", template));
    w.reaches("Running");
    t.finish("report", 2);
    t.patch(REPORT, "report", yaml("status: {phase: Published}"));
    w.reaches("Completed");
    t.until_usage("{}");
}

#[test]
fn a_gang_whose_pods_get_a_sidecar_injected_starts_and_is_charged_its_real_size() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    let (w, mut template) = operated(&t);
    let sidecar = container("proxy", "serve").set("resources.requests.cpu", "500m");
    template["spec"]["containers"]
        .as_array_mut()
        .unwrap()
        .push(sidecar);
    for name in ["first", "second"] {
        t.create(pod(name, template.clone()));
    }
    w.runs_attempt(1);
    t.until_usage("{cpu: 3, pods: 2}");
    w.until(|status| millis(status.at("items.0.taskGroups.0.observedRequest.cpu")) == 1500);
    t.submit(gang("next", 1, endless("1")))
        .waits("QueueMaxReached", &["short by 1"]);
}

/// A wrapper that books room for two pods that the test makes.
fn room() -> Value {
    let group = yaml("{name: workers, minMember: 2, selector: {matchLabels: {app: worker}}}");
    wrapper(
        "work",
        [
            json!({"name": "room", "role": "Hold", "taskGroups": [group.set("podTemplate", endless("1"))]}),
        ],
    )
}

fn worker(t: &Scenario, name: &str) -> Value {
    t.plain_pod(name, endless("1"))
        .set("metadata.labels.app", "worker")
}

fn gated(pod: Value) -> Value {
    pod.with("spec.schedulingGates", "[name: muster.dev/admission]")
}

#[test]
fn gated_pods_that_something_else_makes_start_when_their_wrapper_is_admitted() {
    let t = scenario();
    t.set_queue("{state: Held, max: {cpu: 2}}");
    let w = t.submit(room());
    w.waits("QueueClosed", &[]);
    for name in ["a", "b", "c"] {
        t.create(gated(worker(&t, name)));
    }
    assert_pods(&t, 0, 3);

    t.set_queue("state: Open");
    w.reaches("Running");
    assert_pods(&t, 2, 1);
    t.until_pods(2, is_running)
        .iter()
        .for_each(|pod| t.end_pod(pod, 0));
    t.end_pod(&t.until_pods(1, is_running)[0], 0);
    w.reaches("Completed");
}

#[test]
fn ungated_pods_that_match_a_selector_are_charged_even_beyond_the_max() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    let w = t.submit(room());
    w.reaches("Starting");
    t.create(t.plain_pod("stranger", endless("8")));
    for name in ["a", "b", "c"] {
        t.create(worker(&t, name));
    }
    w.until(|status| {
        status["state"] == "Running" && status.item("room").number("pods.running") == 3
    });
    t.until_usage("{cpu: 3, pods: 3}");
    t.until_queue(|status| millis(status.at("excess.cpu")) == 1000);
}
