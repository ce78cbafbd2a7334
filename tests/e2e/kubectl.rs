//! What a user of kubectl sees.

use crate::harness::*;
use crate::scenario;

/// The words of the header, and of the first row.
fn table(t: &Scenario, arguments: &[&str]) -> [Vec<String>; 2] {
    let output = t.kubectl(arguments, "").unwrap();
    [0, 1].map(|row| {
        output
            .lines()
            .nth(row)
            .unwrap()
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    })
}

fn wait(t: &Scenario, object: &str, condition: &str) {
    t.kubectl(
        &[
            "wait",
            object,
            &format!("--for=condition={condition}"),
            "--timeout=90s",
        ],
        "",
    )
    .unwrap();
}

#[test]
fn kubectl_waits_for_the_conditions_of_a_wrapper_and_of_a_queue() {
    let t = scenario();
    let manifest = t.queued(gang("good", 1, endless("1"))).to_string();
    t.kubectl(&["apply", "-f", "-"], &manifest).unwrap();
    wait(&t, &format!("queue/{}", t.queue), "Ready");
    wait(&t, "wrapper/good", "Admitted");
    wait(&t, "wrapper/good", "Running");
    assert!(!t.get(WRAPPER, "good")["status"].holds("Finished"));
    assert_mentions(
        t.kubectl(&["apply", "-f", "-"], &manifest).unwrap(),
        &["unchanged"],
    );
    t.finish("good", 1);
    wait(&t, "wrapper/good", "Completed");

    t.submit(gang("bad", 1, script("1", "exit 1")));
    wait(&t, "wrapper/bad", "Finished");
    let conditions = |name| {
        ["Running", "Completed", "Failed", "Finished"]
            .map(|c| t.get(WRAPPER, name)["status"].holds(c))
    };
    assert_eq!(conditions("good"), [false, true, false, true]);
    assert_eq!(conditions("bad"), [false, false, true, true]);
}

#[test]
fn kubectl_get_shows_where_wrappers_and_queues_stand() {
    let t = scenario();
    t.set_queue("max: {cpu: 3}");
    t.submit(wrapper(
        "work",
        [job("short", 1, instant("1")), job("long", 2, endless("1"))],
    ))
    .reaches("RunningHoldCompletion");
    t.submit(gang("next", 2, endless("1")))
        .waits("QueueMaxReached", &["short by 1"]);
    t.until_queue(|status| status["pending"] == 1 && millis(status.at("usage.cpu")) == 2000);

    let [header, row] = table(&t, &["get", "wrapper", "work"]);
    assert_eq!(
        header,
        [
            "NAME", "STATE", "REASON", "QUEUE", "TASKS", "ATTEMPT", "AGE"
        ]
    );
    assert_eq!(
        row[..6],
        [
            "work",
            "RunningHoldCompletion",
            "TasksRemain",
            &t.queue,
            "1/2",
            "1"
        ]
    );
    assert_mentions(
        t.kubectl(&["get", "wrapper", "next", "-o", "wide"], "")
            .unwrap(),
        &["MESSAGE", "short by 1"],
    );

    let [header, row] = table(&t, &["get", "queue", &t.queue]);
    assert_eq!(
        header,
        ["NAME", "STATE", "RUNNING", "PENDING", "USAGE", "AGE"]
    );
    assert_eq!(row[1..4], ["Open", "1", "1"]);
    assert_mentions(row[4..row.len() - 1].join(" "), &["cpu", "2", "3"]);
}

#[test]
fn kubectl_explains_a_field_and_its_values() {
    let t = scenario();
    // The API server publishes a new CRD's schema a little after it serves the kind.
    let text = t.lab.wait("the schema", || {
        t.kubectl(&["explain", "wrapper.spec.items.onMissing"], "")
    });
    assert_mentions(text, &["Default: Fail", "Recreate: Muster creates"]);
}
