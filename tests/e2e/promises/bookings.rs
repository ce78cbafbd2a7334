//! Room is held only for what can still run.

use crate::harness::*;
use crate::scenario;
use crate::sharing::{lingering, running, stopping_pod};

#[test]
fn a_booking_follows_a_deployment_down_to_nothing_and_up_again() {
    let t = scenario();
    running(&t, wrapper("web", [deployment("web", 3, endless("1"))]));
    for (replicas, usage) in [
        (1, "{cpu: 1, pods: 1}"),
        (0, "{}"),
        (3, "{cpu: 3, pods: 3}"),
    ] {
        t.patch(DEPLOYMENT, "web", json!({"spec": {"replicas": replicas}}));
        t.running_pods("web", replicas);
        t.until_usage(usage);
    }
}

#[test]
fn an_index_that_has_failed_for_good_gives_its_room_back() {
    let t = scenario();
    let shards = job("shards", 2, endless("1")).with(
        "spec",
        "{completionMode: Indexed, backoffLimitPerIndex: 0, backoffLimit: 9}",
    );
    running(&t, wrapper("shards", [shards]));
    t.end_pod(&t.running_pods("shards", 2)[0], 1);
    t.until_usage("{cpu: 1, pods: 1}");
}

#[test]
fn a_pod_that_never_stops_is_charged_only_until_the_teardown_timeout_while_its_wrapper_runs() {
    let t = scenario();
    let w = running(
        &t,
        wrapper("web", [deployment("web", 1, lingering("1"))]).set("spec.timeouts.teardown", "2s"),
    );
    let lost = t.running_pods("web", 1).remove(0);
    t.delete(POD, lost.name());
    t.until_gone(POD, lost.name());
    t.running_pods("web", 1);
    t.until_usage("{cpu: 1, pods: 1}");
    assert_eq!(w.record()["attempt"], 1);
}

#[test]
fn a_deleted_wrappers_pod_that_never_stops_and_has_a_finalizer_is_given_up() {
    let t = scenario();
    t.set_queue("{max: {cpu: 1}, timeouts: {teardown: 1s}}");
    let kept = lingering("1").set("metadata.finalizers", json!(["example.com/keep"]));
    let w = running(&t, wrapper("web", [deployment("web", 1, kept)]));
    w.delete();
    let lost = stopping_pod(&t);
    running(&t, gang("next", 1, endless("1")));
    assert_eq!(
        t.get(POD, lost.name())
            .number("metadata.deletionGracePeriodSeconds"),
        0
    );
}

#[test]
fn a_wrapper_with_no_room_left_for_its_status_fails_and_holds_nothing() {
    let t = scenario();
    t.set_queue("max: {cpu: 1}");
    let maps = (0..100)
        .map(|index| config_map(&format!("map-{index}")).set("data.key", "x".repeat(15_200)));
    let huge = t.submit(wrapper("huge", maps.chain([job("huge", 1, endless("1"))])));
    huge.fails("InvalidSpec", &["with its status", "1536 KiB"]);
    running(&t, gang("next", 1, endless("1")));
}
