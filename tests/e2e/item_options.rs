//! Optional items, an item's own retention and readiness, and pods that another item makes.

use crate::harness::*;
use crate::scenario;

fn optional(template: Value) -> Value {
    item(template).set("optional", true)
}

#[test]
fn an_optional_item_that_is_refused_is_reported_and_one_that_is_deleted_comes_back() {
    let t = scenario();
    let items = [
        item(job("work", 1, endless("1"))),
        optional(service("bad", "x").set("spec.type", "Nonsense")),
        optional(config_map("notes")).set("retain", "Never"),
    ];
    let w = t.submit(wrapper("work", items));
    w.reaches("Running");
    assert_mentions(
        w.until(|status| status.text("items.1.reason") == "ItemRefused")
            .text("items.1.message"),
        &["Nonsense"],
    );

    let first = t.until_exists(CONFIG_MAP, "notes");
    t.delete(CONFIG_MAP, "notes");
    t.until(CONFIG_MAP, "notes", |map| {
        map.text("metadata.uid") != first.text("metadata.uid")
    });
    t.finish("work", 1);
    w.reaches("Completed");
    t.until_gone(CONFIG_MAP, "notes");
    assert!(t.find(JOB, "work").is_some());
}

#[test]
fn an_item_whose_pods_do_not_become_ready_in_time_fails() {
    let t = scenario();
    let items =
        |name, pods| {
            [item(job(name, 1, endless("1")))
                .set("readiness", json!({"pods": pods, "timeout": "2s"}))]
        };
    let ready = t.submit(wrapper("ready", items("ready", 1)));
    t.submit(wrapper("short", items("short", 2)).set("spec.restart.policy", "Never"))
        .fails("ReadyTimeout", &["short", "2 ready"]);
    ready.until(|status| status.at("items.0.readyAt").is_string());
    ready.stays("Running");
}

#[test]
fn a_restart_rule_retries_its_own_reasons_with_its_own_limit() {
    let t = scenario();
    let restart =
        "{policy: Never, rules: [{reasons: [ItemRefused], limit: 2, backoff: {initial: 0s}}]}";
    let refused = t.submit(
        wrapper(
            "refused",
            [service("bad", "x").set("spec.type", "Nonsense")],
        )
        .with("spec.restart", restart),
    );
    let failed = t.submit(gang("failed", 1, script("1", "exit 1")).with("spec.restart", restart));
    assert_eq!(
        refused
            .fails("ItemRefused", &["no retry is left (the limit is 2)"])
            .number("attempt"),
        3
    );
    assert_eq!(failed.fails("ItemFailed", &[]).number("attempt"), 1);
}

#[test]
fn pods_that_an_item_made_hold_completion_until_they_end_and_their_failures_are_kept() {
    let t = scenario();
    let group = json!({"name": "helpers", "selector": {"matchLabels": {"role": "helper"}}, "minResource": {"cpu": 1}});
    let helpers =
        json!({"name": "helpers", "role": "Task", "madeBy": "lead", "taskGroups": [group]});
    let w = t.submit(wrapper("work", [item(pod("lead", endless("1"))), helpers]));
    t.running_pods("lead", 1);
    let helper = |name| {
        t.create(
            t.plain_pod(name, endless("1"))
                .set("metadata.labels.role", "helper"),
        );
        t.running_pods("helpers", 1).remove(0)
    };
    t.end_pod(&helper("first"), 7);
    t.delete(POD, "first");
    let second = helper("second");

    t.finish("lead", 1);
    w.reaches("RunningHoldCompletion");
    t.end_pod(&second, 0);
    let status = w.reaches("Completed");
    assert_eq!(
        (
            status.number("items.1.pods.failed"),
            status.number("items.1.lastFailures.0.exitCode")
        ),
        (1, 7)
    );
}
