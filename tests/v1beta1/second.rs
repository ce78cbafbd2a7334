//! MCAD 2's behaviour.

use crate::*;

#[track_caller]
fn until_pending_reason(t: &Scenario, name: &str, reason: &str) -> Value {
    t.until(V1BETA1, name, |object| {
        object.text("status.conditions.0.reason") == reason
    })["status"]
        .take()
}

#[test]
fn it_has_no_hold_state_and_tells_its_steps() {
    let t = scenario(&SECOND, &["cpu: 4"]);
    let w = t.submit(work(
        "work",
        [task("short", instant("1")), task("long", endless("1"))],
    ));
    w.until(|record| record["state"] == "RunningHoldCompletion");
    let status = until_pending_reason(&t, "work", "Dispatched");
    assert_eq!(
        (
            status.text("state"),
            status.text("step"),
            &status["restarts"]
        ),
        ("Running", "created", &json!(0))
    );
    assert!(
        status["dispatchTimestamp"].is_string()
            && status["canrun"].is_null()
            && !status.holds("Pending")
    );
    assert_eq!(
        t.running_pods("job-long", 1)[0].label("appwrapper.mcad.ibm.com/namespace"),
        t.namespace
    );
    t.finish("job-long", 1);
    w.reaches("Completed");
    assert_eq!(w.states(), ["Running", "Completed"]);
    let ended = w.get();
    let transitions = ended.list("status.transitions").iter();
    assert_eq!(
        Vec::from_iter(transitions.map(|each| format!(
            "{}/{}",
            each.text("state"),
            each.text("step")
        ))),
        [
            "Pending/",
            "Running/dispatching",
            "Running/accepting",
            "Running/creating",
            "Running/created",
            "Completed/"
        ]
    );
}

#[test]
fn succeeded_pods_complete_it_unless_min_available_is_negative() {
    let t = scenario(&SECOND, &["cpu: 4"]);
    let submit = |item: Value, floor: i32| {
        t.submit(
            work(item.name(), [untracked(item.clone())])
                .set("spec.schedulingSpec.minAvailable", floor),
        )
    };
    submit(pod("pod", instant("1")), 1).reaches("Completed");
    submit(job("job", 2, instant("1")), 2).reaches("Completed");
    let unchecked = submit(pod("unchecked", instant("1")), -1);
    unchecked.until(|record| record["state"] == "Completed");
    unchecked.stays("Running");
}

#[test]
fn a_stuck_start_is_requeued_and_then_failed() {
    let t = scenario(&SECOND, &["cpu: 4"]);
    let requeuing = "{timeInSeconds: 1, pauseTimeInSeconds: 2, maxNumRequeuings: 2}";
    let w = t.submit(
        work("work", [task("task", unpullable("1"))])
            .with("spec.schedulingSpec.requeuing", requeuing),
    );
    assert!(until_pending_reason(&t, "work", "Requeued")["requeueTimestamp"].is_string());
    w.reaches("Failed");
    assert_eq!(w.get()["status"]["restarts"], 2);
    t.until_gone(JOB, "task");
}

#[test]
fn a_higher_priority_takes_the_room_where_the_queue_allows_it() {
    let t = scenario(&SECOND, &["cpu: 10"]);
    t.set_queue("preemption: {lowerPriority: true}");
    let low = t.submit(pair("low", "4"));
    low.runs_attempt(1);
    let high = t.submit(pair("high", "1500m").set("spec.priority", 9));
    high.runs_attempt(1);
    assert!(
        until_pending_reason(&t, "low", "InsufficientResources")["requeueTimestamp"].is_string()
    );
    high.delete();
    low.runs_attempt(2);
}
