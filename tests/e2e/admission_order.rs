//! The order of the line: priority with its slope, then age, then name.

use crate::harness::*;
use crate::scenario;

fn held() -> Scenario {
    let t = scenario();
    t.set_queue("{state: Held, maxRunning: 1}");
    t
}

fn short(name: &str) -> Value {
    gang(name, 1, instant("1"))
}

/// Opens the queue, and returns the order in which the wrappers ran.
fn order(t: &Scenario, wrappers: &[Submitted]) -> Vec<String> {
    let jobs = t.record(JOB);
    t.catch_up();
    t.set_queue("state: Open");
    for w in wrappers {
        w.reaches("Completed");
    }
    jobs.created_names()
}

/// Creation times are in whole seconds.
fn let_age(t: &Scenario, w: &Submitted, seconds: i64) {
    t.until_seconds_after(w.created.time("metadata.creationTimestamp"), seconds);
}

#[test]
fn a_larger_priority_goes_first_however_it_is_given() {
    let t = held();
    t.given(object(PRIORITY_CLASS, &t.namespace).set("value", 7));
    let wrappers = [
        short("a-negative").set("spec.priority", -1),
        short("b-default"),
        short("c-label").with("metadata.labels", "muster.dev/priority: '5'"),
        short("d-class").set("spec.priorityClassName", t.namespace.as_str()),
        short("e-field").set("spec.priority", 9),
    ];
    let order = order(&t, &wrappers.map(|each| t.submit(each)));
    assert_eq!(
        order,
        ["e-field", "d-class", "c-label", "b-default", "a-negative"]
    );
}

#[test]
fn a_class_of_the_queue_or_an_ancestor_comes_before_the_clusters() {
    let t = held();
    t.given(object(PRIORITY_CLASS, &t.namespace).set("value", 100));
    t.set_queue(&format!(
        "priorityClasses: {{{}: 1, near: -5}}",
        t.namespace
    ));
    let queue = t.child_queue("child", "priorityClasses: {near: 3}");
    let of_class = |name, class: &str| short(name).set("spec.priorityClassName", class);
    let wrappers = [
        of_class("a-inherited", &t.namespace),
        short("b-field").set("spec.priority", 2),
        of_class("c-near", "near"),
        of_class("d-late", "late"),
    ]
    .map(|each| t.submit(each.set("spec.queue", queue.as_str())));
    wrappers[3].waits("QueueClosed", &[]);
    t.set_queue("priorityClasses: {late: 4}");
    assert_eq!(
        order(&t, &wrappers),
        ["d-late", "c-near", "b-field", "a-inherited"]
    );
}

#[test]
fn at_equal_priority_the_older_goes_first() {
    let t = held();
    let older = t.submit(short("z-older"));
    let_age(&t, &older, 1);
    assert_eq!(
        order(&t, &[older, t.submit(short("a-younger"))]),
        ["z-older", "a-younger"]
    );
}

#[test]
fn a_slope_overtakes_a_larger_priority() {
    let t = held();
    let flat = t.submit(short("flat").set("spec.priority", 15));
    let sloped = t.submit(short("sloped").set("spec.prioritySlope", 10));
    let_age(&t, &sloped, 3);
    assert_eq!(order(&t, &[flat, sloped]), ["sloped", "flat"]);
}

#[test]
fn a_queue_caps_priorities() {
    let t = held();
    t.set_queue("maxPriority: 5");
    let older = t.submit(short("older").set("spec.priority", 5));
    let_age(&t, &older, 1);
    let pushy = t.submit(short("pushy").with("spec", "{priority: 1000, prioritySlope: 1000}"));
    assert_eq!(order(&t, &[older, pushy]), ["older", "pushy"]);
}

#[test]
fn raising_the_priority_of_a_waiting_wrapper_moves_it_up() {
    let t = held();
    let (first, raised) = (t.submit(short("first")), t.submit(short("raised")));
    raised.waits("QueueClosed", &[]);
    raised.set_spec("priority: 1");
    assert_eq!(order(&t, &[first, raised]), ["raised", "first"]);
}

#[test]
fn a_wrapper_waits_for_its_priority_class() {
    let t = scenario();
    let w = t.submit(short("work").set("spec.priorityClassName", t.namespace.as_str()));
    w.waits("ClassNotFound", &[&t.namespace]);
    t.create(object(PRIORITY_CLASS, &t.namespace).set("value", 1));
    w.reaches("Completed");
}
