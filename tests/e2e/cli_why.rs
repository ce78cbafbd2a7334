//! `muster why`, `queues` and `doctor`.

use std::io::{BufRead, BufReader};

use crate::harness::*;
use crate::{LAB, scenario};

fn why(t: &Scenario, name: &str) -> Value {
    serde_json::from_str(&t.muster(&["why", name, "-o", "json"], "").ok()).unwrap()
}

fn each(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

/// Runs the command that a remedy of this kind gives.
fn follow(t: &Scenario, answer: &Value, kind: &str) {
    let remedy = each(&answer["remedies"])
        .iter()
        .find(|one| one["kind"] == kind)
        .unwrap_or_else(|| panic!("{answer:#}"));
    t.kubectl(
        &Vec::from_iter(
            remedy
                .text("command")
                .split(' ')
                .skip(1)
                .map(|word| word.trim_matches('\'')),
        ),
        "",
    )
    .unwrap();
}

#[test]
fn every_limit_of_waiting_work_is_told_to_an_administrator_and_those_in_sight_to_a_tenant() {
    let t = LAB.shared();
    t.node("cpu: 6");
    t.set_queue("{max: {cpu: 5}, maxRunning: 3}");
    t.quota("compute", "hard: {requests.cpu: 4}");
    t.submit(gang("holder", 3, endless("1")).set("spec.timeouts.run", "1h"))
        .reaches("Running");
    t.submit(gang("big", 4, endless("1")))
        .waits("QueueMaxReached", &[]);
    let answer = why(&t, "big");
    let row = |one: &Value| {
        ["source", "resource", "asked", "free", "short"]
            .map(|key| one.text(key))
            .join(" ")
    };
    let rows = Vec::from_iter(each(&answer["waiting"]["limits"]).iter().map(row));
    assert_eq!(
        rows,
        [
            "Queue cpu 4 2 2",
            "Queue maxRunning 1 2 0",
            "ResourceQuota requests.cpu 4 1 3",
            "Nodes pods 4 3 1"
        ]
    );
    assert_eq!(answer["waiting"]["holders"][0]["name"], "holder");
    assert!(
        answer["waiting"]["estimatedStart"].is_string(),
        "{answer:#}"
    );
    // The node has 6 CPUs, so no higher limit would start it.
    let kinds = Vec::from_iter(each(&answer["remedies"]).iter().map(|one| one.text("kind")));
    assert_eq!(kinds, ["Wait", "Shrink"]);
    assert_mentions(&answer["remedies"], &["fits now with 1 of its 4 pods"]);

    let ran = Ran::of(start_muster(&t.tenant(), &["why", "big"]), "");
    assert_mentions(&ran.err, &["may not list nodes", "other namespaces"]);
    assert!(!ran.out.contains("kubectl patch"), "{ran:?}");
    assert_mentions(
        ran.ok(),
        &["ResourceQuota compute", "/holder", "Ask an administrator"],
    );
}

#[test]
fn a_command_is_offered_only_to_a_user_who_may_run_it() {
    let t = scenario();
    t.submit(gang("paused", 1, endless("1")).set("spec.suspend", true))
        .reaches("Suspended");
    assert_mentions(t.muster(&["why", "paused"], "").ok(), &["$ muster resume"]);
    t.kubectl(
        &[
            "create",
            "role",
            "reader",
            "--verb=get,list",
            "--resource=wrappers.muster.dev,pods",
        ],
        "",
    )
    .unwrap();
    t.kubectl(
        &[
            "create",
            "rolebinding",
            "reader",
            "--role=reader",
            "--user=reader",
        ],
        "",
    )
    .unwrap();
    t.lab.wait("the reader's rights", || {
        t.kubectl(&["auth", "can-i", "list", "pods", "--as", "reader"], "")
    });
    let told = Ran::of(
        start_muster(&t.kubeconfig(Some("reader")), &["why", "paused"]),
        "",
    )
    .ok();
    assert!(
        told.contains("You may not patch wrappers.muster.dev") && !told.contains("$ muster"),
        "{told}"
    );
}

#[test]
fn work_whose_selector_contradicts_its_queue_never_fits_in_why_and_in_check() {
    let t = scenario();
    let selector = json!({"lab.muster.dev/pool": "other"});
    let wrong = gang("wrong", 1, endless("1").set("spec.nodeSelector", selector));
    let checked = t.muster(&["check", "-f", "-"], &t.queued(wrong.clone()).to_string());
    t.submit(wrong).waits("NoSuitableNode", &["=other"]);
    let answer = why(&t, "wrong");
    assert_eq!(answer["waiting"]["neverFits"], json!([answer["message"]]));
    assert_eq!(
        (
            &answer["waiting"]["fitsNow"],
            each(&answer["remedies"]).len()
        ),
        (&json!(false), 1)
    );
    assert_eq!(checked.code, 1);
    assert_mentions(checked.err, &[answer.text("message")]);
}

#[test]
fn plain_pods_and_those_of_a_deleted_wrapper_are_named_as_holders() {
    let t = LAB.shared();
    t.node("cpu: 4");
    let left = t.submit(gang("left", 1, endless("1")));
    left.reaches("Running");
    t.create(job(
        "outside",
        2,
        endless("1500m").set("spec.nodeSelector", t.node_labels()),
    ));
    t.until_pods(3, is_running);
    // With its Job as the pod's only owner, the garbage collector leaves both.
    t.patch(JOB, "left", json!({"metadata": {"ownerReferences": null}}));
    t.delete(WRAPPER, "left");
    t.until_gone(WRAPPER, "left");
    t.submit(gang("mine", 1, endless("2")))
        .waits("NodesFull", &[]);
    let answer = why(&t, "mine");
    let holders = each(&answer["waiting"]["holders"]).iter();
    let holders = Vec::from_iter(
        holders.map(|one| ["name", "note", "resources.cpu"].map(|key| one.text(key))),
    );
    assert_eq!(
        holders,
        [
            ["outside", "Job outside Muster", "3"],
            ["left", "pods of a deleted wrapper", "1"]
        ]
    );
    assert_eq!(each(&answer["remedies"]).len(), 1, "{answer:#}");
    assert_mentions(&answer["remedies"], &["Wait for", "/outside"]);
}

#[test]
fn the_exception_is_shown_and_not_the_lines_of_the_shutdown() {
    let t = scenario();
    let shutdown = "echo 10:00:00 INFO stopping; ".repeat(20);
    let program = format!("echo 'Exception in thread main a.Missing: no input'; {shutdown}exit 1");
    t.submit(gang("throws", 1, script("1", &program)))
        .reaches("Failed");
    assert_eq!(
        why(&t, "throws")["failures"][0]["log"][0],
        "Exception in thread main a.Missing: no input"
    );
}

#[test]
fn why_shows_the_failed_pod_of_a_job_that_is_still_retrying() {
    let t = scenario();
    let failing = job("stage", 1, script("1", "echo 'panic: no input'; exit 7"));
    t.submit(wrapper("retrying", [failing.set("spec.backoffLimit", 100)]));
    let answer = t.lab.wait("a failed pod", || {
        let answer = why(&t, "retrying");
        let has_one = answer["failures"][0].is_object();
        has_one.then(|| answer.clone()).ok_or(answer.to_string())
    });
    let cause = &answer["failures"][0];
    assert_eq!(
        (&cause["exitCode"], &cause["log"][0]),
        (&json!(7), &json!("panic: no input")),
        "{answer:#}"
    );
    assert_mentions(
        t.muster(&["why", "retrying"], "").ok(),
        &["which goes on", "exited with code 7"],
    );
}

#[test]
fn work_in_a_parent_without_a_queue_object_is_told_to_name_a_queue_below_it() {
    let t = scenario();
    t.child_queue("teams.a", "{}");
    let work = gang("lost", 1, endless("1")).set("spec.queue", format!("{}.teams", t.queue));
    t.create(work);
    let waiting = t.until(WRAPPER, "lost", |work| {
        work["status"]["reason"] == "QueueNotFound"
    });
    assert_mentions(
        &waiting["status"]["message"],
        &["only groups the queues below it"],
    );
}

#[test]
fn the_log_of_a_pod_that_was_removed_for_a_retry_is_in_logs_previous_and_in_why() {
    let t = scenario();
    let work = gang(
        "again",
        1,
        script("1", "echo 'panic: bad checkpoint'; exit 1"),
    );
    t.submit(work.with(
        "spec.restart",
        "{policy: OnFailure, backoff: {initial: 1h}}",
    ))
    .reaches("Requeuing");
    t.until_pods(0, |_| true);
    assert_mentions(
        t.muster(&["logs", "again", "--previous"], "").ok(),
        &["[again-", "panic: bad checkpoint"],
    );
    let cause = &why(&t, "again")["failures"][0];
    assert_eq!(
        (&cause["gone"], &cause["log"][0]),
        (&json!(true), &json!("panic: bad checkpoint")),
        "{cause:#}"
    );
    assert_mentions(&cause["logCommand"], &["muster logs --previous"]);

    t.submit(gang("once", 1, endless("1"))).reaches("Running");
    assert_mentions(
        t.muster(&["logs", "once", "--previous"], "").err,
        &["has no previous log"],
    );
}

#[test]
fn check_why_and_the_doctor_agree_that_a_queue_with_children_takes_no_work() {
    let t = scenario();
    t.child_queue("below", "{}");
    let work = gang("parent", 1, endless("1"));
    let checked = t.muster(&["check", "-f", "-"], &t.queued(work.clone()).to_string());
    t.submit(work).waits("QueueClosed", &[]);
    let answer = why(&t, "parent");
    assert_eq!(
        (&answer["waiting"]["neverFits"], checked.code),
        (&json!([answer["message"]]), 1)
    );
    assert_mentions(checked.err, &[answer.text("message")]);
    assert_mentions(
        t.muster(&["doctor"], "").out,
        &[&format!("will not start: {}/parent", t.namespace)],
    );
}

#[test]
fn a_schedule_can_be_asked_about_suspended_resumed_and_deleted() {
    let t = scenario();
    let spec = json!({"schedule": "@every 24h", "template": kubeflow_spark("run")["spec"]});
    t.create(t.queued(object(SPARK_SCHEDULE, "nightly").set("spec", spec)));
    t.until(SPARK_SCHEDULE, "nightly", |schedule| {
        schedule["status"]["nextRun"].is_string()
    });
    assert_mentions(
        t.muster(&["why", "nightly"], "").ok(),
        &["is Scheduled", "the next run is due in"],
    );
    assert_mentions(
        t.muster(&["suspend", "nightly"], "").ok(),
        &["/nightly suspended"],
    );
    assert_eq!(t.get(SPARK_SCHEDULE, "nightly")["spec"]["suspend"], true);
    assert_mentions(
        t.muster(&["why", "scheduledsparkapplication/nightly"], "")
            .ok(),
        &["$ muster resume"],
    );
    t.muster(&["resume", "nightly"], "").ok();
    t.patch(
        SPARK_SCHEDULE,
        "nightly",
        json!({"spec": {"schedule": "@every 1s", "concurrencyPolicy": "Forbid"}}),
    );
    let schedule = t.until(SPARK_SCHEDULE, "nightly", |one| {
        one.text("status.reason").starts_with("waiting for")
    });
    let (answer, run) = (why(&t, "nightly"), schedule.text("status.lastRunName"));
    assert_eq!(
        (answer.text("state"), answer.text("latestRun.name")),
        ("Blocked", run)
    );
    assert_mentions(
        t.muster(&["describe", "nightly"], "").ok(),
        &["@every 1s", "Runs:", run],
    );
    assert_mentions(t.muster(&["wait", "nightly"], "").err, &["is a schedule"]);
    t.muster(&["delete", "nightly"], "").ok();
    t.until_gone(SPARK_SCHEDULE, "nightly");
}

#[test]
fn the_commands_that_are_offered_get_waiting_work_started() {
    let t = scenario();
    t.set_queue("max: {cpu: 4}");
    t.submit(gang("holder", 3, endless("1")).set("spec.timeouts.run", "1h"))
        .reaches("Running");
    let big = t.submit(gang("big", 4, endless("1")).set("spec.priority", 1));
    big.waits("QueueMaxReached", &[]);
    let small = t.submit(gang("small", 1, endless("1")));
    small.waits("RoomReserved", &["big"]);
    let answer = why(&t, "small");
    assert_eq!(answer["waiting"]["ahead"][0]["name"], "big");
    assert_mentions(&answer["remedies"], &["priority to 2"]);
    follow(&t, &answer, "RunTimeout");
    small.reaches("Running");
    follow(&t, &why(&t, "big"), "RaiseLimit");
    big.reaches("Running");
}

#[test]
fn the_cause_of_a_failure_is_found_inside_a_spark_item_and_a_stuck_pod_is_named() {
    let t = scenario();
    let w = t.submit(wrapper("etl", [kubeflow_spark("pi")]));
    t.driver("pi-driver").exit(3);
    w.fails("ItemFailed", &[]);
    let cause = &why(&t, "etl")["failures"][0];
    assert_eq!(
        (
            cause.text("item"),
            cause.text("pod"),
            cause.number("exitCode")
        ),
        ("pi/driver", "pi-driver", 3)
    );
    assert_mentions(
        &cause["logCommand"],
        &["kubectl logs", "pi-driver -c spark-kubernetes-driver"],
    );

    t.submit(gang("stuck", 2, unpullable("1")));
    t.until_pods(2, |pod| pod.to_string().contains("ImagePullBackOff"));
    assert_mentions(
        t.muster(&["why", "stuck"], "").ok(),
        &["2 pods of stuck", "ImagePullBackOff"],
    );
}

#[test]
fn an_image_that_cannot_be_pulled_is_quoted_once_and_has_a_remedy() {
    let t = scenario();
    t.submit(gang("stuck", 1, unpullable("1")))
        .until(|record| record.text("message").contains("ImagePullBackOff"));
    let text = t.muster(&["why", "stuck"], "").ok();
    assert_eq!(text.matches("Back-off pulling image").count(), 1, "{text}");
    assert_mentions(text, &["Check the image's name and tag"]);
}

#[test]
fn a_quota_that_requires_a_missing_request_is_told_once_and_has_no_row_of_numbers() {
    let t = scenario();
    t.quota("compute", "hard: {limits.memory: 4Gi}");
    t.submit(gang("vague", 1, endless("1")))
        .waits("ResourceQuotaExceeded", &["requires limits.memory"]);
    let text = t.muster(&["why", "vague"], "").ok();
    assert_eq!(text.matches("requires limits.memory").count(), 1, "{text}");
    assert!(!text.contains("ResourceQuota compute  "), "{text}");
    assert_mentions(text, &["State in each container"]);
}

#[test]
fn work_that_can_never_fit_is_told_so_once_and_is_not_ahead_of_other_work() {
    let t = scenario();
    t.set_queue("max: {cpu: 2}");
    t.submit(gang("holder", 2, endless("1"))).reaches("Running");
    t.submit(gang("wide", 1, endless("65")).set("spec.priority", 2))
        .reaches("Pending");
    for (name, priority) in [("next", 1), ("last", 0)] {
        t.submit(gang(name, 1, endless("1")).set("spec.priority", priority))
            .waits("QueueMaxReached", &[]);
    }
    let waiting = &why(&t, "last")["waiting"];
    // The gangs of other tests are ahead too, if they have a reservation.
    let (own, others): (Vec<_>, Vec<_>) = each(&waiting["ahead"])
        .iter()
        .partition(|one| one["namespace"] == t.namespace);
    let ahead = Vec::from_iter(own.iter().map(|one| one.text("name")));
    let count = waiting.number("aheadCount") - others.len() as i64;
    assert_eq!((ahead, count), (vec!["next"], 1));
    let text = t.muster(&["why", "wide"], "").ok();
    assert_eq!(text.matches("no node is large enough").count(), 1, "{text}");
}

#[test]
fn a_watched_tree_of_queues_shows_usage_as_it_comes() {
    let t = scenario();
    let name = t.child_queue("watched", "max: {cpu: 4}");
    let mut watching = start_muster(&t.kubeconfig(None), &["queues", "-w"]);
    let lines = BufReader::new(watching.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let mut own = lines.filter(|line| line.contains(&format!("{name} ")));
    assert!(!own.next().unwrap().contains('█'));
    t.submit(gang("work", 2, endless("1")).set("spec.queue", name.as_str()))
        .reaches("Running");
    t.until_usage("{cpu: 2, pods: 2}");
    assert!(
        own.take(10)
            .any(|line| line.ends_with("██████████··········"))
    );
    watching.kill().unwrap();
    watching.wait().unwrap();
    assert_mentions(
        t.muster(&["queues", "-o", "yaml"], "").ok(),
        &["root.default", &name],
    );
}

/// Every command reads the flags of the controller's Deployment, so no other test may run beside this one.
#[test]
fn the_doctor_finds_a_rival_and_missing_rights_and_tells_a_tenant_what_it_cannot_check() {
    let t = crate::exclusive::scenario();
    let idle = |name: &str, replicas| {
        deployment(
            name,
            replicas,
            endless("1").with("spec.nodeSelector", "{nowhere: at-all}"),
        )
    };
    t.create(idle("rival", 1).set(
        "spec.template.spec.containers.0.image",
        "kubeflow/spark-operator:2.3.0",
    ));
    let own = idle("muster", 0).with(
        "spec.template.spec.containers.0.args",
        "[controller, --allow-kind=Report.example.com]",
    );
    t.create(own.with("metadata.labels", "{app.kubernetes.io/name: muster}"));
    let ran = t.muster(&["doctor"], "");
    assert_eq!(ran.code, 1);
    assert_mentions(
        &ran.out,
        &[
            "with every field",
            "deployment/rival --replicas 0",
            "/default may not",
            "has 0 of 0",
        ],
    );
    // That controller would miss its policy, which must not hide what can never start.
    let wrong = gang(
        "wrong",
        1,
        endless("1").with("spec.nodeSelector", "{lab.muster.dev/pool: other}"),
    );
    let checked = t.muster(&["check", "-f", "-"], &t.queued(wrong).to_string());
    assert_eq!(checked.code, 1);
    assert_mentions(
        checked.err,
        &[
            "admission policy is not in force",
            "it can never start",
            "=other",
        ],
    );
    t.delete_all(DEPLOYMENT).unwrap();
    let told = Ran::of(start_muster(&t.tenant(), &["doctor"]), "").out;
    assert_mentions(told, &["may not read CRDs", "may not list leases"]);
}
