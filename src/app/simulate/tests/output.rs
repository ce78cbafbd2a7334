use std::slice::from_ref;

use super::{FOUR_CPUS, Replayed, queue, replay_jobs, scenario};
use crate::app::simulate::{json, table, timeline};

fn svg(replayed: &Replayed) -> String {
    timeline(
        &replayed.scenario,
        from_ref(&replayed.history),
        from_ref(&replayed.report),
    )
}

#[test]
fn names_stay_text() {
    let replayed = replay_jobs(
        "",
        &[r#"queue: "<b>&\e", resources: {cpu: 1}, duration: 1h"#],
        None,
    );
    assert!(svg(&replayed).contains(">root.&lt;b&gt;&amp;\u{fffd}</text>"));
    assert!(!table(&replayed.scenario, from_ref(&replayed.report)).contains('\u{1b}'));
}

#[test]
fn a_replay_that_takes_no_time_has_no_undefined_figures() {
    let replayed = replay_jobs("", &["resources: {cpu: 1}, duration: 0"], None);
    let reports = from_ref(&replayed.report);
    for text in [
        svg(&replayed),
        table(&replayed.scenario, reports),
        json(&replayed.scenario, reports),
    ] {
        assert!(
            !text.contains("NaN") && !text.contains("inf") && !text.contains("-0.0"),
            "{text}"
        );
    }
}

#[test]
fn the_timeline_of_many_jobs_and_queues_stays_small() {
    let queues = String::from_iter((0..20).map(|n| queue(&format!("root.q{n}"), "{}")));
    let stream =
        "count: 100, every: 4h, pods: {1: 1}, resources: {cpu: 1}, duration: {min: 1m, max: 2h}";
    let streams = String::from_iter((0..20).map(|n| format!("- {{queue: q{n}, {stream}}}\n")));
    let svg = svg(&Replayed::new(
        scenario(&format!("{queues}{FOUR_CPUS}random:\n{streams}")),
        None,
    ));
    assert!(
        svg.len() < 200_000 && svg.contains(">13 other queues<"),
        "{}",
        svg.len()
    );
}
