//! The pods of `spark-submit`, and Muster's own command of that name. The test plays the driver.

use std::io::{BufRead, BufReader};
use std::process::Child;

use super::*;

const PI: &str = "local:///pi.py";
const NO_WAIT: &str = "-c spark.kubernetes.submission.waitAppCompletion=false";

fn start(t: &Scenario, flags: &str) -> Child {
    let (namespace, queue) = (&t.namespace, &t.queue);
    let line = format!(
        "spark-submit --queue {queue} -c spark.kubernetes.namespace={namespace} \
         -c spark.kubernetes.container.image=spark:4.0.1 {flags}"
    );
    start_muster(&t.kubeconfig(None), &Vec::from_iter(line.split(' ')))
}

fn run(t: &Scenario, flags: &str) -> Ran {
    Ran::of(start(t, flags), "")
}

fn driver_pod(t: &Scenario) -> Plain<'_> {
    let listed = t.until_pods(1, |pod| pod.label("spark-role") == "driver");
    t.follow_plain(t.get(POD, listed[0].name()))
}

fn gang_of<'a>(t: &'a Scenario, pod: &Plain) -> Submitted<'a> {
    t.wrapper_of(pod.created.label("spark-app-selector"))
}

/// As Apache's spark-submit creates it, before its ConfigMap.
fn bare_driver(t: &Scenario) -> Plain<'_> {
    t.queue_plain(
        pod("pi-driver", gated(endless("1")))
            .with(
                "metadata.labels",
                "{spark-role: driver, spark-app-selector: spark-1, spark-version: 4.0.1}",
            )
            .with(
                "spec.volumes",
                "[{name: spark-conf-volume-driver, configMap: {name: conf}}]",
            ),
    )
}

fn properties(t: &Scenario, more: &str) {
    let text = format!("spark.app.id=spark-1\nspark.kubernetes.container.image=spark\n{more}");
    t.create(config_map("conf").set("data", json!({"spark.properties": text})));
}

#[test]
fn a_driver_waits_with_its_minimum_grows_into_free_room_and_gives_its_exit_code() {
    let t = limited(2);
    blocker(&t, "1");
    let dynamic = "-c spark.dynamicAllocation.enabled=true -c spark.eventLog.enabled=true";
    let mut command = start(&t, &format!("--deploy-mode cluster {dynamic} {PI}"));
    let pod = driver_pod(&t);
    pod.says("False", "QueueMaxReached", &[]);
    // It reads no further than the line, so that the rest is left for later.
    let mut lines = BufReader::with_capacity(1, command.stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("(phase: Pending): queue ")));
    let w = gang_of(&t, &pod);
    assert_eq!(amounts(&w.record()["request"])["cpu"], 2000);

    t.set_queue("max: {cpu: 4}");
    let driver = t.driver(pod.created.name());
    driver.ask_for(3);
    let running = driver.running_executors(2);
    t.until_usage("{cpu: 4, memory: 4299Mi, pods: 4}");
    // A driver that crashes deletes no executor.
    t.end_pod(&driver.pod, 3);
    running.iter().for_each(|executor| t.end_pod(executor, 1));
    w.fails("ItemFailed", &["its driver has failed"]);
    t.until_pods(0, is_gated);
    t.until_usage("{cpu: 1, pods: 1}");
    let (ran, id) = (
        Ran::of(command, ""),
        pod.created.label("spark-app-selector"),
    );
    assert_eq!(ran.code, 3);
    let page = format!("https://history.example.com/history/{id}");
    assert_mentions(ran.err, &["exit code: 3\n", &page]);
    assert_mentions(
        t.muster(&["describe", pod.created.name()], "").ok(),
        &[&page],
    );

    t.delete(POD, pod.created.name());
    t.until_gone(WRAPPER, w.created.name());
    let volumes = driver.pod.list("spec.volumes").iter();
    let maps = Vec::from_iter(volumes.filter_map(|one| one["configMap"]["name"].as_str()));
    assert_eq!(maps.len(), 2);
    maps.iter().for_each(|name| t.until_gone(CONFIG_MAP, name));
}

#[test]
fn a_driver_is_booked_once_its_properties_exist_and_its_unlabelled_executors_are_charged() {
    let t = limited(3);
    let pod = bare_driver(&t);
    pod.says("False", "InputMissing", &["ConfigMap conf"]);
    properties(&t, "spark.executor.instances=2");
    let (driver, w) = (t.driver("pi-driver"), gang_of(&t, &pod));
    let next = t.submit(gang("next", 1, instant("1")));
    next.waits("QueueMaxReached", &[]);
    driver.start(2);
    t.running_pods("pods", 3);
    driver.exit(0);
    w.reaches("Completed");
    next.reaches("Completed");
}

#[test]
fn a_driver_whose_executors_could_grow_unchecked_is_told_what_to_add() {
    let t = limited(3);
    properties(&t, "spark.dynamicAllocation.enabled=true");
    let pod = bare_driver(&t);
    pod.says(
        "False",
        "InvalidSpec",
        &["spark.kubernetes.executor.label.muster.dev/queue"],
    );
    assert!(is_gated(&pod.get()));
}

#[test]
fn a_notebooks_executors_start_as_there_is_room_and_hold_none_once_they_are_gone() {
    let t = limited(2);
    let executor = |number: u32| {
        let labels = "{spark-role: executor, spark-app-selector: notebook}";
        t.queue_plain(
            pod(&format!("exec-{number}"), gated(endless("1"))).with("metadata.labels", labels),
        )
    };
    let first = [1, 2, 3].map(executor);
    let running = t.running_pods("pods", 2);
    t.wrapper_of("notebook").stays("Running");
    t.until_pods(1, is_gated);
    t.delete(POD, running[0].name());
    t.until_pods(0, is_gated);
    drop(first);
    t.until_usage("{}");
    executor(4).until(is_running);
}

#[test]
fn a_preempted_driver_fails_the_command_and_is_not_run_again() {
    let t = limited(2);
    let command = start(&t, &format!("--num-executors 1 {PI}"));
    let pod = driver_pod(&t);
    t.driver(pod.created.name()).start(1);
    t.submit(gang("urgent", 1, endless("2")).set("spec.priority", 9))
        .reaches("Running");
    let ran = Ran::of(command, "");
    assert_ne!(ran.code, 0, "{ran:?}");
    t.until_gone(POD, pod.created.name());
}

#[test]
fn status_and_kill_find_a_driver_by_its_submission_id() {
    let t = limited(1);
    let said = run(&t, &format!("--name Nightly_Pi {NO_WAIT} {PI}"));
    let pod = driver_pod(&t);
    let id = format!("{}:{}", t.namespace, pod.created.name());
    assert_mentions(said.err, &[&format!("submission ID {id} into Kubernetes")]);
    pod.says("False", "QueueMaxReached", &[]);
    assert_mentions(
        run(&t, &format!("--status {id}")).err,
        &["phase: Pending", "waiting because: "],
    );
    assert_eq!(run(&t, "--kill nightly-pi").err, "Application not found.\n");
    assert_mentions(run(&t, "--kill nightly-pi-*").err, &["Deleting driver pod"]);
    t.until_gone(POD, pod.created.name());
}

#[test]
fn a_submission_that_is_refused_or_times_out_leaves_nothing() {
    let t = limited(1);
    t.quota("few", "hard: {secrets: 0}");
    let late = "-c spark.kubernetes.driver.annotation.muster.dev/pending-timeout=1s";
    for (flags, words) in [
        ("--deploy-mode client", "--deploy-mode: "),
        ("--master yarn", "--master: "),
        ("--remote sc://a", "--remote cannot work"),
        ("--frobnicate", "--frobnicate"),
        (
            "--executor-memory lots",
            "spark.executor.memory (--executor-memory): ",
        ),
        ("--principal jo --keytab Cargo.toml", "exceeded quota"),
        (late, "did not finish"),
    ] {
        let ran = run(&t, &format!("{flags} {PI}"));
        assert_eq!(ran.code, 1, "{ran:?}");
        assert_mentions(ran.err, &[words]);
        t.until_pods(0, |_| true);
    }
}
