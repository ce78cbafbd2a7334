//! `muster uninstall` and its `--release`, on a cluster of their own.

use std::sync::LazyLock;

use crate::harness::*;
use crate::labs::*;
use crate::work::*;

static LAB: LazyLock<Lab> = LazyLock::new(|| {
    let cluster = Cluster::with_mutating_policies();
    install(&cluster, &[]);
    let lab = Lab::requiring_policy(cluster, &[]);
    until_in_force(&lab, &[JOB_SET, TRAIN_JOB]);
    lab
});

fn suspension(value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {"muster.dev/suspend": value.into()}}})
}

/// The indented lines after a heading, without this namespace.
fn listed(s: &Scenario, printed: &str, heading: &str) -> Vec<String> {
    let lines = printed
        .lines()
        .skip_while(|line| !line.contains(heading))
        .skip(1);
    let lines = lines.map_while(|line| line.strip_prefix("  "));
    lines
        .map(|line| line.replace(&format!("{}/", s.namespace), ""))
        .collect()
}

/// Leaves one Job running, and other work of every shape held.
fn submit_work(s: &Scenario) {
    s.node("cpu: 4");
    s.enforce();
    s.create(job("running", 1, template()));
    s.create(job("has-run", 1, template()));
    s.until_pods(2, is_running);
    s.set_queue("state: Held");
    s.patch(JOB, "has-run", suspension("true"));
    s.until(JOB, "has-run", |job| {
        job["status"].holds("Suspended") && job.number("status.terminating") == 0
    });
    s.patch(JOB, "has-run", suspension(Value::Null));
    s.create(job("marked", 1, template()).set("", suspension("true")));
    s.create(deployment("paused", 1, template()));
    let paused = s.wrapper_of("paused");
    s.patch(
        WRAPPER,
        paused.created.name(),
        yaml("spec: {suspend: true}"),
    );
    s.create(job("waiting", 1, template()));
    s.create(deployment("server", 1, template()));
    s.create(job_set("set", template()));
    s.create(pod(
        "bare",
        template().with("spec.schedulingGates", "[{name: other}]"),
    ));
    s.create(cron_job("nightly", template()));
    s.until_pods(3, is_gated);
    s.until(JOB, "waiting", |job| {
        job.to_string().contains("muster.dev/Admitted")
    });
    s.kill_controller();
    s.create(train_job("late"));
}

#[test]
fn uninstall_names_what_waits_and_release_lets_go_all_but_what_users_have_stopped() {
    let s = LAB.exclusive();
    submit_work(&s);
    let uninstall =
        |flags: &[&str]| muster(Some(&s.lab.cluster), &[&["uninstall"], flags].concat()).unwrap();

    let printed = uninstall(&[]);
    assert_mentions(
        &printed,
        &[
            "deleted MutatingAdmissionPolicy muster.hold-work",
            "muster uninstall --release",
        ],
    );
    assert_eq!(
        listed(&s, &printed, "will not start"),
        [
            "Deployment server",
            "Job has-run",
            "Job waiting",
            "JobSet set",
            "Pod bare",
            "TrainJob late"
        ]
    );
    assert_eq!(
        listed(&s, &printed, "never start"),
        ["CronJob nightly", "Job running"]
    );
    let stopped = listed(&s, &printed, "stays stopped");
    assert_mentions(
        &stopped[0],
        &["Deployment paused: a user has suspended its Wrapper"],
    );
    assert_eq!(stopped[1..], ["Job marked: it has muster.dev/suspend=true"]);
    assert_eq!(s.get(JOB, "waiting")["spec"]["suspend"], true);

    let printed = uninstall(&["--release"]);
    assert_mentions(
        &printed,
        &["/running runs, so its pod template cannot change"],
    );
    assert_eq!(listed(&s, &printed, "stays stopped"), stopped);
    for (kind, name) in [
        (JOB, "waiting"),
        (JOB, "has-run"),
        (JOB_SET, "set"),
        (DEPLOYMENT, "server"),
        (CRON_JOB, "nightly"),
    ] {
        let released = s.get(kind, name);
        assert_gates(&released, &[]);
        assert_ne!(released["spec"]["suspend"], true, "{name}");
        assert!(
            !released["status"]
                .to_string()
                .contains("muster.dev/Admitted"),
            "{released}"
        );
    }
    assert_eq!(s.get(TRAIN_JOB, "late")["spec"]["suspend"], false);
    assert_gates(&s.get(POD, "bare"), &["other"]);
    s.until_pods(4, is_running);
    assert_eq!(s.get(JOB, "marked")["spec"]["suspend"], true);
    s.until_pods(1, |pod| is_gated(pod) && pod.label("app") == "paused");
    let mut left = Vec::from_iter(
        s.list(WRAPPER)
            .iter()
            .map(|one| one.label("muster.dev/object").to_owned()),
    );
    left.sort();
    assert_eq!(left, ["marked", "paused", "running"]);

    s.patch(JOB, "waiting", yaml("spec: {suspend: true}"));
    let printed = uninstall(&["--release"]);
    assert!(
        !printed.contains("released") && !printed.contains("deleted"),
        "{printed}"
    );
    assert_eq!(s.get(JOB, "waiting")["spec"]["suspend"], true);
}
