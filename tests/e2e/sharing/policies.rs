//! What may pass a gang that cannot start.

use super::*;

fn gpu_only(name: &str) -> Value {
    gang(
        name,
        1,
        endless("0").with(&format!("{MAIN}.resources.limits"), "nvidia.com/gpu: 1"),
    )
}

/// Half of a node runs `first` for up to an hour, and `large` waits for all of it.
fn blocked<'a>(t: &'a Scenario, policy: &str) -> Submitted<'a> {
    t.set_queue(&format!("policy: {{name: {policy}}}"));
    running(t, single("first", "2").set("spec.timeouts.run", "1h"));
    let large = t.submit(single("large", "4").set("spec.priority", 1));
    large.waits("NodesFull", &[]);
    large
}

#[test]
fn a_large_gang_starts_amid_a_stream_of_small_ones() {
    let t = LAB.shared();
    for _ in 0..4 {
        t.node("cpu: 1");
    }
    let names = ["s0", "s1", "s2", "s3"];
    let first = names.map(|name| running(&t, single(name, "1")));
    let large = t.submit(gang("large", 4, endless("1")));
    large.waits("NodesFull", &[]);
    let mut stream = Vec::new();
    for (name, small) in names.iter().zip(&first) {
        stream.push(t.submit(single(&format!("{name}-next"), "1")));
        t.finish(name, 1);
        small.reaches("Completed");
    }
    large.reaches("Running");
    stream
        .iter()
        .for_each(|small| assert_eq!(small.record().number("attempt"), 0));
    t.finish("large", 4);
    stream
        .iter()
        .for_each(|small| drop(small.reaches("Running")));
}

#[test]
fn backfill_lets_pass_only_what_ends_in_time_or_uses_other_resources() {
    let t = on_node("{cpu: 4, nvidia.com/gpu: 1}");
    let large = blocked(&t, "Backfill");
    let open_ended = t.submit(single("open-ended", "1"));
    open_ended.waits("RoomReserved", &["large", "timeouts.run"]);
    t.submit(single("long", "1").set("spec.timeouts.run", "2h"))
        .waits("RoomReserved", &["large"]);
    running(&t, single("short", "1").set("spec.timeouts.run", "10m"));
    running(&t, gpu_only("gpu"));

    t.finish("first", 1);
    t.finish("short", 1);
    large.reaches("Running");
    open_ended.stays("Pending");
}

#[test]
fn without_a_run_time_ahead_backfill_lets_pass_only_work_on_other_resources() {
    let t = on_node("{cpu: 4, nvidia.com/gpu: 1}");
    running(&t, single("first", "2"));
    t.submit(single("large", "4").set("spec.priority", 1))
        .waits("NodesFull", &[]);
    t.submit(single("short", "1").set("spec.timeouts.run", "1m"))
        .waits("RoomReserved", &["large"]);
    running(&t, gpu_only("gpu"));
}

#[test]
fn strict_lets_nothing_pass() {
    let t = on_node("{cpu: 4, nvidia.com/gpu: 1}");
    let large = blocked(&t, "Strict");
    let gpu = t.submit(gpu_only("gpu"));
    gpu.waits("RoomReserved", &["large", "Strict"]);
    t.submit(single("short", "1").set("spec.timeouts.run", "1m"))
        .waits("RoomReserved", &["large", "Strict"]);
    t.finish("first", 1);
    large.reaches("Running");
    gpu.reaches("Running");
}

#[test]
fn best_effort_lets_pass_whatever_fits() {
    let t = on_node("cpu: 4");
    let large = blocked(&t, "BestEffort");
    running(&t, single("open-ended", "1"));
    t.finish("first", 1);
    large.waits("NodesFull", &[]);
    large.stays("Pending");
}

#[test]
fn a_gang_that_can_never_fit_holds_up_nobody_even_under_strict() {
    let t = on_node("cpu: 4");
    t.set_queue("policy: {name: Strict}");
    t.submit(gang("huge", 5, endless("1")).set("spec.priority", 1))
        .until(|record| record["message"].is_string());
    running(&t, single("small", "1"));
}
