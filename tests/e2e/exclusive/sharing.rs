//! Sharing across a restart, and behind a long line.

use std::thread;

use crate::LAB;
use crate::harness::*;
use crate::sharing::{
    assert_untouched, in_queue, let_go, lingering, preempted, running, single, stopping_pod,
};

#[test]
fn held_room_and_recent_usage_survive_a_restart() {
    let t = LAB.exclusive();
    t.node("cpu: 8");
    t.set_queue("usageHalfLife: 10s");
    let [a, b] = ["a", "b"].map(|name| t.child_queue(name, "guaranteed: {cpu: 4}"));
    let kept = running(
        &t,
        in_queue(&b, single("kept", "4")).set("spec.priority", 1),
    );
    let victim = running(&t, in_queue(&b, gang("victim", 1, lingering("2"))));
    let owner = t.submit(in_queue(&a, single("owner", "4")));
    let pod = stopping_pod(&t);
    let recent = |queue: &Value| queue.at("status.recentUsage").clone();
    let before = recent(&t.until(QUEUE, &b, |queue| {
        millis(recent(queue).at("usage.cpu")) == 6000
    }));
    assert!(millis(before.at("average.cpu")) > 0, "{before}");

    t.kill_controller();
    let intruder = t.submit(in_queue(&b, single("intruder", "2")).set("spec.priority", 9));
    t.restart_controller(&[]);
    intruder.waits("RoomReserved", &["owner"]);
    assert_eq!(
        recent(&t.until(QUEUE, &b, |queue| queue.number("status.pending") == 1)),
        before
    );

    t.kill_controller();
    let_go(&t, &pod);
    t.restart_controller(&[]);
    owner.reaches("Running");
    assert_mentions(preempted(&victim), &["owner"]);
    assert_untouched(&kept);
    assert_eq!(intruder.record().number("attempt"), 0);
}

#[test]
fn a_thousand_gangs_that_wait_for_one_node_hold_up_nothing_on_another() {
    let t = LAB.exclusive();
    let [busy, free] = ["cpu: 1"; 2].map(|size| t.node(size));
    let pinned = |name: &str, node: &str| {
        gang(
            name,
            1,
            endless("1").set("spec.nodeSelector", json!({"kubernetes.io/hostname": node})),
        )
    };
    let (api, path) = (t.api(), WRAPPER.path(&t.namespace));
    let manifests: Vec<_> = (0..1000)
        .map(|index| t.queued(pinned(&format!("w{index}"), &busy)))
        .collect();
    thread::scope(|scope| {
        for part in manifests.chunks(250) {
            scope.spawn(|| {
                part.iter()
                    .for_each(|manifest| drop(api.must("POST", &path, manifest)))
            });
        }
    });
    super::until_pending_reaches(&t, 999);

    running(&t, pinned("urgent", &free).set("spec.priority", 1));
    t.submit(pinned("last", &free).set("spec.priority", -1));
    t.finish("urgent", 1);
    t.running_pods("last", 1);
}
