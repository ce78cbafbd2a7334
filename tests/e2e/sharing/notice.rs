//! What spares a victim's work: the notice, checkpoints and the least run time.

use super::*;

const EVICT_AT: &str = "muster.dev/evict-at";

fn is_told(pod: &Value) -> bool {
    pod["metadata"]["annotations"][EVICT_AT].is_string()
}

fn report_checkpoint(t: &Scenario, pod: &Value, time: &str) {
    let annotations = json!({"muster.dev/checkpointed-at": time});
    t.patch(
        POD,
        pod.name(),
        json!({"metadata": {"annotations": annotations}}),
    );
}

fn contest<'a>(t: &'a Scenario, preemption: &str) -> [Submitted<'a>; 2] {
    t.set_queue(&format!(
        "preemption: {{lowerPriority: true, {preemption}}}"
    ));
    let low = running(t, single("low", "1"));
    [low, t.submit(single("urgent", "1").set("spec.priority", 1))]
}

#[test]
fn a_victim_is_told_and_goes_as_soon_as_it_has_a_checkpoint() {
    let t = on_node("cpu: 1");
    let [low, urgent] = contest(&t, "notice: 1h");
    let pod = t.until_pods(1, is_told).remove(0);
    let record = low.stays("Running");
    assert_eq!(
        pod["metadata"]["annotations"][EVICT_AT],
        record["evictionNotice"]["evictAt"]
    );
    assert_mentions(record.text("evictionNotice.message"), &["urgent"]);

    report_checkpoint(&t, &pod, "yesterday");
    let warned = low.until(|record| !record.list("warnings").is_empty());
    assert_mentions(
        warned.text("warnings.0"),
        &["checkpointed-at", "is ignored"],
    );
    assert_untouched(&low);

    report_checkpoint(&t, &pod, &jiff::Timestamp::now().to_string());
    urgent.reaches("Running");
    assert_mentions(preempted(&low), &["urgent"]);
}

#[test]
fn a_victim_that_says_nothing_goes_when_its_notice_runs_out() {
    let t = on_node("cpu: 1");
    let pods = t.record(POD);
    let [low, urgent] = contest(&t, "notice: 3s");
    urgent.reaches("Running");
    preempted(&low);
    assert_eq!(
        pods.peak(|all| all.iter().filter(|pod| is_told(pod)).count()),
        1
    );
}

#[test]
fn a_notice_is_withdrawn_if_nobody_wants_the_room_by_then() {
    let t = on_node("cpu: 1");
    let [low, urgent] = contest(&t, "notice: 1h");
    let pod = t.until_pods(1, is_told).remove(0);
    urgent.delete();
    t.until_queue(|status| status.number("pending") == 0);
    report_checkpoint(&t, &pod, &jiff::Timestamp::now().to_string());
    t.until_pods(1, |pod| is_running(pod) && !is_told(pod));
    assert_untouched(&low);
}

#[test]
fn a_gang_is_safe_for_its_least_run_time() {
    let t = on_node("cpu: 1");
    let [low, urgent] = contest(&t, "minRunTime: 1h");
    urgent.waits("NodesFull", &["low", "minRunTime"]);
    assert_untouched(&low);
    t.set_queue("preemption: {lowerPriority: true, minRunTime: 1s}");
    urgent.reaches("Running");
}
