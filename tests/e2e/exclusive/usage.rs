//! Usage and learned run times across restarts, and budgets.

use jiff::Timestamp;

use crate::LAB;
use crate::harness::*;
use crate::sharing::{by, in_queue, preempted, running, single};

/// As a directory service and a careless administrator could name one.
const USER: &str = r#"=CORP\"ana""#;

/// The CPU-seconds of this scenario's queue, and those that were lost.
fn used(t: &Scenario) -> [f64; 2] {
    let report = t.muster(&["usage", "--queue", &t.queue, "--by=queue", "-ojson"], "");
    let report = yaml(&report.ok());
    let rows = || {
        report
            .list("usage")
            .iter()
            .filter(|row| row["resource"] == "cpu")
    };
    ["hours", "lostHours"].map(|field| {
        rows()
            .map(|row| row[field].as_f64().unwrap() * 3600.0)
            .sum()
    })
}

fn until_traced(t: &Scenario, name: &str) -> String {
    t.lab.wait("the run", || {
        let trace = t
            .muster(&["usage", "--queue", &t.queue, "--trace"], "")
            .ok();
        if trace.contains(name) {
            Ok(trace)
        } else {
            Err(trace)
        }
    })
}

fn seconds(record: &Value) -> f64 {
    let [from, until] =
        ["admittedAt", "since"].map(|field| record.text(field).parse::<Timestamp>().unwrap());
    until.duration_since(from).as_secs_f64()
}

#[test]
fn usage_and_run_times_outlast_crashes_and_their_work_and_count_once() {
    let t = LAB.exclusive();
    t.node("cpu: 2");
    let work = running(&t, by(USER, single("train-1", "2")));
    t.lab.wait("the first save", || {
        let [all, _] = used(&t);
        if all > 0.0 {
            Ok(())
        } else {
            Err("nothing".into())
        }
    });
    t.restart_controller(&[]);
    t.finish("train-1", 1);
    let ran = seconds(&work.reaches("Completed"));
    // Most often the end is not saved yet, and the next leader must find it in the wrapper.
    t.restart_controller(&[]);
    let trace = until_traced(&t, "train-1");
    assert_eq!(yaml(&trace).list("jobs").len(), 1, "{trace}");
    let [all, lost] = used(&t);
    assert!(
        (all / 2.0 - ran).abs() < 2.0 && lost == 0.0,
        "{all} {lost} in {ran}"
    );

    work.delete();
    t.restart_controller(&[]);
    t.submit(by(USER, single("train-2", "2")).set("spec.suspend", true))
        .reaches("Suspended");
    assert_eq!(used(&t), [all, 0.0]);
    let again = running(&t, by(USER, single("train-3", "2")));
    again.until(|record| record["expectedRun"] == "1m");

    let csv = t.muster(&["usage", "--queue", &t.queue, "-ocsv"], "").ok();
    assert_mentions(csv, &[r#""'=CORP\""ana""""#]);
    let ui = Dashboard::start(&t.kubeconfig(None), 0, &[]);
    ui.until(
        t.lab,
        &format!("/usage?queue={}", t.queue),
        &["Hours of cpu", "=CORP\\&quot;ana"],
    );
    let cluster = t
        .kubectl(&["get", "nodes,queues.muster.dev", "-oyaml"], "")
        .unwrap();
    let replay = t.muster(
        &["simulate", "-", "-ojson"],
        &format!("{cluster}---\n{trace}"),
    );
    assert_eq!(yaml(&replay.ok()).number("replays.0.total.completed"), 1);
}

#[test]
fn a_queue_beyond_its_budget_only_borrows_and_its_loss_is_counted() {
    let t = LAB.exclusive();
    t.node("cpu: 4");
    let spender = t.child_queue(
        "a",
        "{guaranteed: {cpu: 4}, budget: {period: 7d, hours: {cpu: 2m}}}",
    );
    let other = t.child_queue("b", "guaranteed: {cpu: 2}");
    let work = running(&t, by(USER, in_queue(&spender, single("spender", "4"))));
    t.until(QUEUE, &spender, |queue| {
        condition(queue, "WithinBudget") == "False/BudgetUsedUp"
    });
    assert_mentions(
        t.muster(&["queues"], "").ok(),
        &["budget for 7d is used up"],
    );
    running(&t, in_queue(&other, single("owner", "2")));
    preempted(&work);
    t.lab.wait("the loss", || match used(&t) {
        [all, lost] if lost >= 7.0 && lost <= all => Ok(()),
        other => Err(format!("{other:?}")),
    });
    let series = format!(r#"{{flavor="",queue="{spender}",resource="cpu",user="=CORP\\\"ana\""}}"#);
    let lost = format!("muster_lost_resource_hours_total{series}");
    assert_mentions(
        t.lab.ask_controller("/metrics").unwrap(),
        &[&lost, "muster_queue_budget_used_hours"],
    );

    t.restart_controller(&[]);
    t.catch_up();
    assert_eq!(work.stays("Pending")["attempt"], 1);
    assert_eq!(
        condition(&t.get(QUEUE, &spender), "WithinBudget"),
        "False/BudgetUsedUp"
    );
}
