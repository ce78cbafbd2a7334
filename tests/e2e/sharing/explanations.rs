//! A waiting wrapper's place in line and estimated start.

use super::*;

#[test]
fn places_follow_the_line_and_starts_follow_the_run_times_ahead() {
    let t = on_node("cpu: 1");
    let timed = |name: &str, priority: i32| {
        single(name, "1")
            .set("spec.timeouts.run", "1h")
            .set("spec.priority", priority)
    };
    let admitted = running(&t, timed("first", 0))
        .record()
        .time("admittedAt")
        .as_second();
    let starts_after = |record: &Value, hours: i64| {
        record["estimatedStart"].is_string()
            && (record.time("estimatedStart").as_second() - admitted - hours * 3600).abs() <= 1
    };
    let last = t.submit(timed("last", 1));
    last.until(|record| record["placeInLine"] == 1 && starts_after(record, 1));
    let next = t.submit(timed("next", 3));
    next.until(|record| record["placeInLine"] == 1 && starts_after(record, 1));
    last.until(|record| record["placeInLine"] == 2 && starts_after(record, 2));

    let open_ended = t.submit(single("open-ended", "1").set("spec.priority", 2));
    open_ended.until(|record| record["placeInLine"] == 2 && starts_after(record, 2));
    last.until(|record| record["placeInLine"] == 3 && record["estimatedStart"].is_null());

    t.finish("first", 1);
    let record = next.reaches("Running");
    assert!(
        record["placeInLine"].is_null() && record["estimatedStart"].is_null(),
        "{record:#}"
    );
    open_ended.until(|record| record["placeInLine"] == 1);
}
