//! The move of a live cluster from Kueue to Muster, and back. Each test stops Kueue, so it has a cluster of its own.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::*;

const GROUP: &str = "kueue.x-k8s.io/pod-group-name";
const OTHER: &str = "other";
/// Each piece of work has two pods of one CPU, so three run at once.
const CPUS: usize = 6;

fn labels(local_queue: &str, class: &str) -> Value {
    json!({"kueue.x-k8s.io/queue-name": local_queue, "kueue.x-k8s.io/priority-class": class})
}

fn new_job(s: &Scenario, name: &str, local_queue: &str, class: &str) {
    s.create(job(name, 2, endless("1")).set("metadata.labels", labels(local_queue, class)));
}

fn new_group(s: &Scenario, name: &str, local_queue: &str, class: &str) {
    for index in 0..2 {
        let member = pod(&format!("{name}-{index}"), endless("1"))
            .set("metadata.labels", labels(local_queue, class))
            .set("metadata.labels", json!({GROUP: name}))
            .with(
                "metadata.annotations",
                "kueue.x-k8s.io/pod-group-total-count: '2'",
            );
        s.create(member);
    }
}

fn work_of(pod: &Value) -> &str {
    match pod.label(GROUP) {
        "" => pod.label("job-name"),
        group => group,
    }
}

fn uids(pods: &[Value]) -> BTreeSet<&str> {
    pods.iter().map(|pod| pod.uid()).collect()
}

fn has_finalizer_of_kueue(pod: &Value) -> bool {
    pod.list("metadata.finalizers")
        .contains(&json!("kueue.x-k8s.io/managed"))
}

/// Waits until Kueue has this many Workloads without quota. Returns their work by priority, and then by age.
fn line_in_kueue(s: &Scenario, count: usize) -> Vec<String> {
    let mut waiting = s.lab.wait("Kueue's waiting Workloads", || {
        let mut all = s.list(WORKLOAD);
        all.retain(|workload| !workload["status"].holds("QuotaReserved"));
        if all.len() == count {
            Ok(all)
        } else {
            Err(format!("there are {}", all.len()))
        }
    });
    waiting.sort_by_key(|one| {
        (
            Reverse(one.number("spec.priority")),
            one.time("metadata.creationTimestamp"),
        )
    });
    let work = |one: &Value| match one.text("metadata.ownerReferences.0.kind") {
        "Job" => one.text("metadata.ownerReferences.0.name").to_owned(),
        _ => one.name().to_owned(),
    };
    waiting.iter().map(work).collect()
}

/// Returns the waiting work, in Kueue's order.
fn fill_kueue(s: &Scenario) -> Vec<String> {
    s.kueue_quota(&CPUS.to_string());
    s.create(object(LOCAL_QUEUE, OTHER).set("spec.clusterQueue", s.namespace.as_str()));
    for (class, value) in [("low", 1), ("middle", 5), ("high", 9)] {
        s.create(object(WORKLOAD_CLASS, class).set("value", value));
    }
    s.until(LOCAL_QUEUE, OTHER, |queue| queue["status"].holds("Active"));
    new_job(s, "steady", LOCAL, "middle");
    new_group(s, "steady-group", OTHER, "middle");
    new_job(s, "evicted", OTHER, "low");
    let evicted = s.get(JOB, "evicted");
    s.until_pods(CPUS, is_running);
    new_job(s, "urgent", LOCAL, "high");
    s.until_workload(&evicted, |workload| workload["status"].holds("Evicted"));
    s.until_pods(0, |pod| work_of(pod) == "evicted");

    // Neither the names nor the LocalQueues give the right order. Creation times are in whole seconds.
    type Create = fn(&Scenario, &str, &str, &str);
    let waiting: [(Create, _, _, _); 4] = [
        (new_job, "a-low", LOCAL, "low"),
        (new_job, "z-first", OTHER, "middle"),
        (new_group, "m-second", LOCAL, "middle"),
        (new_job, "b-third", OTHER, "middle"),
    ];
    for (before, (create, name, local_queue, class)) in waiting.into_iter().enumerate() {
        line_in_kueue(s, before + 1);
        s.until_seconds_after(jiff::Timestamp::now(), 1);
        create(s, name, local_queue, class);
    }
    line_in_kueue(s, 5)
}

fn stop_kueue(mut kueue: Child) {
    drop(kueue.stdin.take());
    assert!(kueue.wait().unwrap().success());
}

fn switch_over(s: &Scenario, kueue: Child) {
    stop_kueue(kueue);
    let hooks = "mutatingwebhookconfigurations,validatingwebhookconfigurations";
    s.kubectl(&["delete", hooks, "--all"], "").unwrap();
    s.restart_controller(&["--kueue-labels"]);
}

/// Follows the manual from a cluster that Kueue has filled. Returns once Muster has queued all of the work.
fn move_to_muster(s: &Scenario, kueue: Child) {
    s.until_kueue_usage(&CPUS.to_string());
    s.until_pods(4, has_finalizer_of_kueue);
    let imported = s.muster(&["import", "kueue"], "");
    assert_eq!(imported.err.lines().count(), 1, "{}", imported.err);
    s.kubectl(&["apply", "-f", "-"], &imported.ok()).unwrap();
    switch_over(s, kueue);
    s.until_queue(|status| status["running"] == 3 && status["pending"] == 5);
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn running_work_goes_on_and_is_charged_and_waiting_work_keeps_its_order() {
    let (lab, kueue) = lab_with_kueue();
    let s = Box::leak(Box::new(lab)).exclusive();
    s.node("cpu: 64");
    let line = fill_kueue(&s);
    assert_eq!(line, ["z-first", "m-second", "b-third", "evicted", "a-low"]);
    let (running, pods) = (s.until_pods(CPUS, is_running), s.record(POD));

    move_to_muster(&s, kueue);
    s.until_usage("{cpu: 6, pods: 6}");
    s.until_pods(0, has_finalizer_of_kueue);
    s.catch_up();
    assert_eq!(uids(&s.until_pods(CPUS, is_running)), uids(&running));

    let is_steady = |pod: &Value| work_of(pod).starts_with("steady");
    let mut ran = Vec::new();
    for _ in 0..=line.len() {
        let turn = s.until_pods(2, |pod| is_running(pod) && !is_steady(pod));
        assert_eq!(work_of(&turn[0]), work_of(&turn[1]));
        ran.push(work_of(&turn[0]).to_owned());
        turn.iter().for_each(|pod| s.end_pod(pod, 0));
    }
    assert_eq!((ran[0].as_str(), &ran[1..]), ("urgent", &line[..]));
    let steady = s.until_pods(4, is_running);
    assert!(uids(&steady).is_subset(&uids(&running)));
    steady.iter().for_each(|pod| s.end_pod(pod, 0));
    s.until_queue(|status| status["running"] == 0 && status["pending"] == 0);
    s.until_usage("{}");

    assert_eq!(pods.most_started(), CPUS);
    assert_eq!(pods.created().len(), 2 * (3 + line.len()));
    for job in s.list(JOB) {
        s.until(JOB, job.name(), |job| job["status"].holds("Complete"));
    }
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn kueue_runs_the_waiting_jobs_after_the_way_back() {
    let (lab, kueue) = lab_with_kueue();
    let s = Box::leak(Box::new(lab)).exclusive();
    s.node("cpu: 64");
    fill_kueue(&s);
    let running = s.until_pods(CPUS, is_running);
    move_to_muster(&s, kueue);

    s.set_queue("state: Held");
    let newer = job("newer", 2, endless("1")).set("metadata.labels", labels(LOCAL, "high"));
    s.create(suspended(newer));
    running.iter().for_each(|pod| s.end_pod(pod, 0));
    s.until_queue(|status| status["running"] == 0 && status["pending"] == 6);
    s.restart_controller(&[]);
    s.delete_all(WRAPPER).unwrap();
    let pods = s.record(POD);
    let kueue = start_kueue(&s.lab.cluster);

    let mut ran = Vec::new();
    for _ in 0..2 {
        let turn = s.until_pods(CPUS, is_running);
        ran.push(BTreeSet::from_iter(
            turn.iter().map(|pod| work_of(pod).to_owned()),
        ));
        turn.iter().for_each(|pod| s.end_pod(pod, 0));
    }
    assert_eq!(Vec::from_iter(&ran[0]), ["m-second", "newer", "z-first"]);
    assert_eq!(Vec::from_iter(&ran[1]), ["a-low", "b-third", "evicted"]);
    s.until_kueue_usage("0");
    assert_eq!(pods.most_started(), CPUS);
    assert!(s.list(WRAPPER).is_empty());
    stop_kueue(kueue);
}

#[test]
#[ignore = "needs MUSTER_KUEUE and MUSTER_KUEUE_CONFIG"]
fn work_stays_in_its_flavor_and_waiting_work_takes_the_flavor_that_comes_free() {
    let (lab, kueue) = lab_with_kueue();
    let s = Box::leak(Box::new(lab)).exclusive();
    let flavor = |name: &str| {
        let node = s.node("cpu: 64");
        s.patch(
            NODE,
            &node,
            json!({"metadata": {"labels": {"model": name}}}),
        );
        s.create(object(RESOURCE_FLAVOR, name).set("spec.nodeLabels", json!({"model": name})));
        (
            node,
            json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": 2}]}),
        )
    };
    let [(_, new), (old_node, old)] = ["new", "old"].map(flavor);
    let groups = json!([{"coveredResources": ["cpu"], "flavors": [new, old]}]);
    let spec = json!({"namespaceSelector": {}, "resourceGroups": groups});
    s.create(object(CLUSTER_QUEUE, &s.namespace).set("spec", spec));
    s.create(object(LOCAL_QUEUE, LOCAL).set("spec.clusterQueue", s.namespace.as_str()));
    s.until(LOCAL_QUEUE, LOCAL, |queue| queue["status"].holds("Active"));
    for (name, running) in [("first", 2), ("second", 4), ("third", 4)] {
        s.create(in_local_queue(job(name, 2, endless("1"))));
        s.until_pods(running, is_running);
    }
    assert_eq!(line_in_kueue(&s, 1), ["third"]);

    let imported = s.muster(&["import", "kueue"], "").ok();
    s.kubectl(&["apply", "-f", "-"], &imported).unwrap();
    switch_over(&s, kueue);
    let is_full = |flavor: &Value| flavor["usage"]["cpu"] == "2";
    s.until_queue(|status| {
        status["pending"] == 1
            && status
                .list("flavors")
                .iter()
                .filter(|it| is_full(it))
                .count()
                == 2
    });
    let table = s.muster(&["queues"], "").ok();
    assert!(
        table.contains("FLAVOR") && table.contains(" old "),
        "{table}"
    );
    let second = s.until_pods(2, |pod| is_running(pod) && work_of(pod) == "second");
    second.iter().for_each(|pod| s.end_pod(pod, 0));
    for pod in s.until_pods(2, |pod| is_running(pod) && work_of(pod) == "third") {
        assert_eq!(pod.text("spec.nodeName"), old_node);
    }
    let described = s.muster(&["describe", "job/third"], "").ok();
    let is_flavor = |line: &str| line.split_whitespace().eq(["Flavor:", "old"]);
    assert!(described.lines().any(is_flavor), "{described}");
}
