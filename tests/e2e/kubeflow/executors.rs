//! Executors come, go and fail, and the application runs on.

use super::{attempts, pi, shows};
use crate::harness::*;
use crate::scenario;

#[test]
fn with_dynamic_allocation_the_minimum_is_the_gang_and_more_come_as_the_queue_allows() {
    let t = scenario();
    t.set_queue("max: {cpu: 4}");
    let app = t.submit(pi(
        "dynamicAllocation: {enabled: true, minExecutors: 1, maxExecutors: 10}",
    ));
    let driver = t.driver("pi-driver");
    assert_eq!(millis(app.record().at("request.cpu")), 2000);
    driver.ask_for(5);
    driver.running_executors(3);
    t.catch_up();
    t.until_pods(2, is_gated);

    t.set_queue("max: {cpu: 6}");
    for released in &driver.running_executors(5)[1..] {
        t.delete(POD, released.name());
    }
    t.until_usage("{cpu: 2, memory: 2816Mi, pods: 2}");
    assert_eq!(
        app.runs_attempt(1).item("executors").number("pods.failed"),
        0
    );
}

#[test]
fn an_application_runs_on_when_one_of_twenty_executors_is_lost_with_its_node() {
    let t = scenario();
    t.set_queue("max: {cpu: 21}");
    let app = t.submit(pi("executor: {instances: 20}"));
    let driver = t.driver("pi-driver");
    let lost = driver.start(20).remove(0);
    app.runs_attempt(1);
    t.evict(&lost);
    t.until_gone(POD, lost.name());
    driver.ask_for(1);
    driver.running_executors(20);
    app.until(|record| record.item("executors").number("pods.failed") == 1);
    let status = shows(&t, "pi", "RUNNING");
    assert_eq!(
        (attempts(&status), &status["executorState"][lost.name()]),
        ((1, 1), &json!("FAILED"))
    );
    driver.exit(0);
    shows(&t, "pi", "COMPLETED");
}

/// The unit tests go on to 50,000.
#[test]
fn status_stays_bounded_and_shows_the_live_executor_however_many_have_failed() {
    let t = scenario();
    let app = t.submit(pi("{}"));
    t.set_queue("max: {cpu: 2}");
    let driver = t.driver("pi-driver");
    let live = driver.start(1).remove(0);
    let end = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled", "finishedAt": live.text("status.startTime")}});
    let container = live.at("status.containerStatuses.0").clone();
    let mut failed = json!({"status": {"phase": "Failed", "containerStatuses": [container]}});
    failed["status"]["containerStatuses"][0]["state"] = end;
    for _ in 0..120 {
        t.patch(
            POD,
            &format!("{}/status", driver.ask_for(1)[0].name()),
            failed.clone(),
        );
    }
    let record = app.until(|record| record.item("executors").number("pods.failed") == 120);
    let failures = record.item("executors").list("lastFailures");
    assert_eq!(
        (
            failures.len(),
            failures[4].number("exitCode"),
            failures[4].text("reason")
        ),
        (5, 137, "OOMKilled")
    );
    let states = shows(&t, "pi", "RUNNING")["executorState"].take();
    assert_eq!(
        (states.as_object().unwrap().len(), &states[live.name()]),
        (101, &json!("RUNNING"))
    );
}

#[test]
fn a_local_master_books_only_the_driver() {
    let t = scenario();
    let app = t.submit(pi("driver: {kubernetesMaster: 'local[2]'}"));
    assert_eq!(millis(app.runs_attempt(1).at("request.cpu")), 1000);
    t.driver("pi-driver").exit(0);
    shows(&t, "pi", "COMPLETED");
}
