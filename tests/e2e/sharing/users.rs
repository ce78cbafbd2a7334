//! The users of one queue.

use super::*;

#[test]
fn a_colleague_goes_before_the_rest_of_a_sweep() {
    let t = on_node("cpu: 1");
    running(&t, by("ana", single("first", "1")));
    let sweep = (0..6).map(|index| t.submit(by("ana", single(&format!("sweep-{index}"), "1"))));
    let sweep = Vec::from_iter(sweep);
    sweep[5].until(|record| record["placeInLine"] == 6);
    let colleague = t.submit(by("ben", single("colleague", "1")));
    colleague.until(|record| record["placeInLine"] == 2);
    t.finish("first", 1);
    t.finish("sweep-0", 1);
    assert_eq!(colleague.reaches("Running")["user"], "ben");
    sweep[1].stays("Pending");
}

#[test]
fn a_user_at_a_limit_waits_and_holds_up_nobody() {
    let t = on_node("cpu: 4");
    t.set_queue("perUser: {max: {cpu: 2}}");
    running(&t, by("ana", single("first", "2")));
    let second = t.submit(by("ana", single("second", "2")));
    second.waits("UserLimitReached", &["ana", "perUser.max"]);
    assert_mentions(t.muster(&["why", "second"], "").out, &["perUser.max"]);
    running(&t, by("ben", single("colleague", "2")));
    t.finish("first", 1);
    second.reaches("Running");
}

#[test]
fn submit_records_its_user_whom_list_and_the_dashboard_filter_by() {
    let t = on_node("cpu: 4");
    let (tenant, name) = (t.tenant(), format!("tenant-{}", t.namespace));
    let run =
        |arguments: &[&str], input: &str| Ran::of(start_muster(&tenant, arguments), input).ok();
    let plain = suspended(job("own-job", 1, endless("1")));
    let plain = plain.set("metadata.labels", json!({"muster.dev/queue": t.queue}));
    for work in [t.queued(single("own", "1")), plain] {
        run(&["submit", "-f", "-"], &work.to_string());
    }
    running(&t, by("ben", single("theirs", "1")));
    t.until_pods(3, is_running);
    let mine = run(&["list", "--mine", "-o", "wide"], "");
    assert_mentions(&mine, &["USER", "own ", "own-job", &name]);
    assert!(!mine.contains("theirs"), "{mine}");

    let ui = Dashboard::start(&t.kubeconfig(None), 0, &["-n", &t.namespace]);
    for page in ["/work", "/plan"] {
        let shown = ui.until(&LAB, &format!("{page}?user=ben"), &[">theirs<"]);
        assert!(!shown.contains(">own<"), "{shown}");
    }
}

#[test]
fn a_run_time_is_learned_and_a_run_may_outlive_it() {
    let t = on_node("cpu: 1");
    let first = running(&t, single("train-1", "1"));
    assert_eq!(first.record()["expectedRun"], Value::Null);
    t.finish("train-1", 1);
    first.reaches("Completed");
    first.delete();
    let second = running(&t, single("train-2", "1"));
    assert_eq!(second.record()["expectedRun"], "1m");
    t.submit(single("train-3", "1"))
        .until(|record| record["estimatedStart"].is_string());
}

#[test]
fn a_queue_caps_the_run_time() {
    let t = on_node("cpu: 2");
    t.set_queue("maxRunTime: 2s");
    let asks_for_more = single("long", "1").with("spec.timeouts", "run: 1h");
    for work in [single("silent", "1"), asks_for_more].map(|work| t.submit(work)) {
        work.fails("RunTimeout", &["2s"]);
    }
}
