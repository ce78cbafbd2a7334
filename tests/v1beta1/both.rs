//! Cases that the suites of both MCADs have.

use crate::*;

fn either(test: fn(&'static Lab)) {
    std::thread::scope(|threads| {
        threads.spawn(|| test(&SECOND));
        test(&FIRST);
    });
}

#[test]
fn the_usual_kinds_get_their_pods_once_whatever_an_items_replicas_say() {
    either(|lab| {
        let t = scenario(lab, &["cpu: 64"]);
        let set = deployment("set", 2, endless("1")).set("kind", "StatefulSet");
        let declared = "[{replicas: 3, requests: {cpu: 1}}]";
        let items = [
            vec![untracked(set).set("replicas", 2)],
            vec![
                untracked(deployment("web", 3, endless("1"))).with("custompodresources", declared),
            ],
            vec![
                untracked(pod("one", endless("1"))),
                untracked(pod("two", endless("1"))),
            ],
            vec![untracked(
                object(POD_GROUP, "group").set("spec.minMember", 2),
            )],
            vec![tracked(service("front", "x"), "Complete")],
        ];
        let all = Vec::from_iter(
            items
                .into_iter()
                .zip(0..)
                .map(|(items, n)| t.submit(work(&format!("w{n}"), items))),
        );
        t.until_pods(7, is_running);
        t.until_usage("{cpu: 7, pods: 7}");
        for w in all {
            w.runs_attempt(1);
            assert!(
                w.stays("Running").is_object()
                    && w.get().list("status.pendingpodconditions").is_empty()
            );
        }
    });
}

#[test]
fn bad_items_are_refused_or_fail_it_and_leave_no_pod() {
    either(|lab| {
        let t = scenario(lab, &["cpu: 4"]);
        let kindless = work(
            "kindless",
            [untracked(yaml("{apiVersion: v1, metadata: {name: a}}"))],
        );
        assert_mentions(t.try_create(&kindless).unwrap_err().message, &["kind"]);
        let invalid = pod("invalid", endless("1")).set("spec.containers.0.name", "No Name");
        let w = t.submit(work("invalid", [untracked(invalid)]));
        w.fails("ItemRefused", &["No Name"]);
        w.stays("Failed");
        t.submit(work("blank", [json!({})]))
            .fails("InvalidSpec", &["generictemplate"]);
        t.submit(work("empty", [])).reaches("Running");
        assert!(t.list(POD).is_empty());
    });
}

#[test]
fn what_does_not_fit_is_passed_and_runs_once_there_is_room() {
    either(|lab| {
        let t = scenario(lab, &["cpu: 1", "cpu: 1"]);
        let first = t.submit(pair("first", "550m"));
        t.running_pods("deployment-first", 2);
        let large = t.submit(pair("large", "500m"));
        large.waits("NodesFull", &["cpu"]);
        // It would fit the sum of the two nodes.
        t.submit(work("lump", [untracked(pod("lump", endless("850m")))]))
            .waits("NodesFull", &["cpu"]);
        t.submit(work("huge", [task("huge", endless("100"))]))
            .waits("NoSuitableNode", &["cpu"]);
        let overstated = untracked(pod("over", endless("1m")));
        let overstated = overstated.with(
            "custompodresources",
            "[{replicas: 1, requests: {cpu: 4270m}}]",
        );
        t.submit(work("overstated", [overstated]))
            .waits("NoSuitableNode", &["cpu"]);
        let understated = untracked(deployment("under", 2, endless("451m")));
        let understated = understated.with(
            "custompodresources",
            "[{replicas: 2, requests: {cpu: 450m}}]",
        );
        t.submit(work("understated", [understated]))
            .waits("NodesFull", &["cpu"]);
        t.submit(pair("small", "300m"));
        t.running_pods("deployment-small", 2);
        assert_eq!(t.list(POD).len(), 4);
        let status = large.get()["status"].take();
        let last = status.list("conditions").last().unwrap();
        let reason = if status["restarts"].is_null() {
            "AppWrapperNotRunnable."
        } else {
            "InsufficientResources"
        };
        assert_eq!(
            (status.text("state"), last.text("reason")),
            ("Pending", reason)
        );
        first.delete();
        t.running_pods("deployment-large", 2);
    });
}

#[test]
fn tracked_jobs_complete_it_and_succeeded_pods_meet_min_available() {
    either(|lab| {
        let t = scenario(lab, &["cpu: 8"]);
        t.submit(work("one", [task("one", instant("1"))]))
            .reaches("Completed");
        let two = work("two", [task("a", instant("1")), task("b", instant("1"))]);
        assert_eq!(
            t.submit(two.set("spec.schedulingSpec.minAvailable", 2))
                .reaches("Completed")["attempt"],
            1
        );
    });
}

#[test]
fn fifty_at_once_all_get_their_pods() {
    // Admission is the same for both. The controller manager would have no time for other tests' pods.
    let t = FIRST.exclusive();
    t.node("cpu: 1");
    (0..50).for_each(|n| drop(t.create(t.queued(pair(&format!("w{n}"), "5m")))));
    t.until_pods(100, is_running);
}
