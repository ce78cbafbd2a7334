//! A gang must fit every ResourceQuota that matches it, as a whole.

use crate::harness::*;
use crate::scenario;

#[test]
fn a_gang_that_fits_its_queue_but_not_a_quota_creates_nothing_and_names_the_shortfall() {
    let t = scenario();
    t.set_queue("max: {cpu: 10}");
    t.quota("generous", "hard: {requests.cpu: 100}");
    t.quota("compute", "hard: {requests.cpu: 4}");
    let (jobs, services) = (t.record(JOB), t.record(SERVICE));
    let w = t.submit(wrapper(
        "work",
        [service("front", "work"), job("work", 6, endless("1"))],
    ));
    w.waits(
        "ResourceQuotaExceeded",
        &["compute", "requests.cpu", "short by 2"],
    );
    assert!(jobs.created().is_empty() && services.created().is_empty());

    t.patch(
        RESOURCE_QUOTA,
        "compute",
        yaml("spec: {hard: {requests.cpu: 6}}"),
    );
    w.runs_attempt(1);
}

#[test]
fn gangs_submitted_together_do_not_count_on_the_same_quota() {
    let t = scenario();
    t.quota("compute", "hard: {cpu: 4}");
    t.set_queue("state: Held");
    let jobs = t.record(JOB);
    let first = t.submit(gang("first", 3, endless("1")).set("spec.priority", 1));
    let second = t.submit(gang("second", 3, endless("1")));
    t.set_queue("state: Open");
    first.reaches("Running");
    second.waits("ResourceQuotaExceeded", &["compute", "short by 2"]);
    assert_eq!(jobs.created_names(), ["first"]);

    t.finish("first", 3);
    second.runs_attempt(1);
}

#[test]
fn a_running_gang_is_counted_once_and_plain_pods_count_too() {
    let t = scenario();
    t.quota("compute", "hard: {cpu: 4}");
    t.create(t.plain_pod("plain", endless("1")));
    t.submit(gang("first", 2, endless("1"))).reaches("Running");
    t.submit(gang("second", 1, endless("1"))).reaches("Running");
    let third = t.submit(gang("third", 1, endless("1")));
    third.waits("ResourceQuotaExceeded", &["short by 1"]);
    t.delete(POD, "plain");
    third.reaches("Running");
}

/// A quota with this scope holds back the pods of `inside`, and not those of `outside`.
fn assert_scope(t: &Scenario, scope: Value, inside: Value, outside: Value) {
    t.quota("scoped", &scope.set("hard.pods", 1).to_string());
    t.submit(gang("inside", 2, inside))
        .waits("ResourceQuotaExceeded", &["scoped", "pods", "short by 1"]);
    t.submit(gang("outside", 2, outside)).reaches("Running");
}

#[test]
fn a_quota_scoped_to_a_priority_class_binds_only_its_pods() {
    let t = scenario();
    t.given(object(PRIORITY_CLASS, &t.namespace).set("value", 0));
    let term = json!({"scopeName": "PriorityClass", "operator": "In", "values": [t.namespace]});
    let inside = endless("1").set("spec.priorityClassName", t.namespace.as_str());
    assert_scope(
        &t,
        json!({"scopeSelector": {"matchExpressions": [term]}}),
        inside,
        endless("1"),
    );
}

#[test]
fn a_terminating_quota_binds_only_pods_with_a_deadline() {
    let inside = endless("1").set("spec.activeDeadlineSeconds", 3600);
    assert_scope(
        &scenario(),
        yaml("scopes: [Terminating]"),
        inside,
        endless("1"),
    );
}

#[test]
fn a_best_effort_quota_binds_only_pods_that_ask_for_nothing() {
    assert_scope(
        &scenario(),
        yaml("scopes: [BestEffort]"),
        endless("0"),
        endless("1"),
    );
}

#[test]
fn object_counts_bind_the_items_themselves() {
    let t = scenario();
    t.quota("objects", "hard: {services: 1, count/jobs.batch: 1}");
    let services = t.submit(wrapper(
        "services",
        [service("one", "x"), service("two", "x")],
    ));
    services.waits(
        "ResourceQuotaExceeded",
        &["objects", "services", "short by 1"],
    );
    let jobs = t.submit(wrapper(
        "jobs",
        ["a", "b", "c"].map(|name| job(name, 1, endless("1"))),
    ));
    jobs.waits(
        "ResourceQuotaExceeded",
        &["objects", "count/jobs.batch", "short by 2"],
    );
    assert!(t.list(SERVICE).is_empty() && t.list(JOB).is_empty());

    t.delete(RESOURCE_QUOTA, "objects");
    services.reaches("Running");
    jobs.reaches("Running");
}

#[test]
fn a_quota_on_an_extended_resource_binds() {
    let t = scenario();
    t.node("{cpu: 4, nvidia.com/gpu: 8}");
    t.quota("gpus", "hard: {requests.nvidia.com/gpu: 2}");
    let gpu = || endless("1").with(MAIN, "resources: {limits: {nvidia.com/gpu: 1}}");
    t.submit(gang("three", 3, gpu())).waits(
        "ResourceQuotaExceeded",
        &["requests.nvidia.com/gpu", "short by 1"],
    );
    t.submit(gang("two", 2, gpu())).reaches("Running");
}
