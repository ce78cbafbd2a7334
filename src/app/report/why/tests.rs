use muster_dispatch::FitKind;
use muster_engine::{SnapshotInput, Source};
use muster_workload::testing::{job, raw};

use super::*;
use crate::app::options::Options;

fn work(name: &str, pods: u32, status: &str) -> Work {
    let meta = format!(
        "{{name: {name}, namespace: team, uid: {name}, creationTimestamp: '1970-01-01T00:00:00Z'}}"
    );
    let spec = format!(
        "{{queue: a, items: [{{name: main, template: {}}}]}}",
        job(pods, "cpu: 1")
    );
    let object = raw(&format!("{{metadata: {meta}, spec: {spec}, {status}}}"));
    Work::new(&muster_dialects::known()[0], object)
}

/// With one node of 8 CPUs, and a queue of 6 of which 4 are used by work that cannot be seen.
fn snapshot(work: &Work, has_nodes: bool) -> Snapshot {
    let queue =
        "{metadata: {name: root.a}, spec: {max: {cpu: 6}}, status: {usage: {cpu: 4}, running: 1}}";
    snapshot_with(work, queue, has_nodes, Vec::new())
}

fn snapshot_with(
    work: &Work,
    queue: &str,
    has_nodes: bool,
    unread_fit_kinds: Vec<FitKind>,
) -> Snapshot {
    let node = "{metadata: {name: n1, labels: {gpu: new}}, status: {allocatable: {cpu: 8, pods: 99}, conditions: [{type: Ready, status: 'True'}]}}";
    let objects = vec![
        (Source::Nodes, vec![raw(node)]),
        (Source::Queues, vec![raw(queue)]),
    ];
    let sight = SnapshotInput {
        objects,
        custom: vec![(work.names(), work.object.clone())],
        has_nodes,
        unread_fit_kinds,
        ..SnapshotInput::default()
    };
    Snapshot::new(
        Options {
            no_policy: true,
            ..Options::default()
        }
        .settings()
        .unwrap(),
        sight,
        Time::default(),
    )
}

#[test]
fn work_that_cannot_be_seen_counts_by_the_queues_status() {
    let work = work("w", 5, "");
    let text = Explanation::of_waiting(&work, &snapshot(&work, false)).text();
    assert!(
        text.contains("main fits now with 2 of its 5 pods"),
        "{text}"
    );
}

#[test]
fn a_higher_max_is_advised_only_as_far_as_the_nodes_are_known_to_have_room() {
    let advice = |pods, has_nodes| {
        let work = work("w", pods, "");
        Vec::from_iter(
            Explanation::of_waiting(&work, &snapshot(&work, has_nodes))
                .remedies
                .into_iter()
                .map(|one| one.text),
        )
        .join(" ")
    };
    assert!(advice(3, true).contains("raised from 6 to 7"));
    assert!(!advice(9, true).contains("raised") && advice(9, true).contains("Have nodes added"));
    assert!(
        !advice(3, false).contains("raised") && advice(3, false).contains("Ask an administrator")
    );
}

#[test]
fn new_work_of_every_dialect_is_held_against_its_queue() {
    let template = job(7, "cpu: 1");
    let mcad = format!("{{resources: {{GenericItems: [{{generictemplate: {template}}}]}}}}");
    let kubeflow = "{type: Scala, sparkVersion: 4.0.1, image: a, mainClass: A, mainApplicationFile: 'local:///a.jar', \
                    driver: {}, executor: {instances: 6}}";
    let apache = "{runtimeVersions: {sparkVersion: 4.0.1}, mainClass: A, jars: 'local:///a.jar', \
                  sparkConf: {spark.kubernetes.container.image: a, spark.executor.instances: '6'}}";
    let specs = [
        ("appwrapper.mcad.ibm.com", mcad.as_str()),
        (
            "appwrapper.workload.codeflare.dev",
            &format!("{{components: [{{template: {template}}}]}}"),
        ),
        ("sparkapplication.sparkoperator.k8s.io", kubeflow),
        ("sparkapplication.spark.apache.org", apache),
    ];
    for (kind, spec) in specs {
        let reasons = |queue: &str| {
            let meta = format!(
                "{{name: w, namespace: team, uid: w, labels: {{muster.dev/queue: {queue}}}}}"
            );
            let work = Work::example(kind, &format!("{{metadata: {meta}, spec: {spec}}}"));
            never_fits(&snapshot(&work, false), &work)
        };
        assert_eq!(
            reasons("a"),
            ["queue root.a allows cpu 6, and it asks for 7"],
            "{kind}"
        );
        assert_eq!(reasons("b"), ["queue root.b does not exist"], "{kind}");
    }
}

#[test]
fn a_gang_can_never_fit_only_by_limits_that_were_read() {
    let reasons = |pods, has_nodes| {
        let work = work("w", pods, "");
        never_fits(&snapshot(&work, has_nodes), &work)
    };
    assert!(reasons(6, true).is_empty());
    assert_eq!(
        reasons(9, false),
        ["queue root.a allows cpu 6, and it asks for 9"]
    );
    assert!(reasons(9, true)[1].starts_with("even when empty, nodes have room for 8 of 9 pods"));
}

#[test]
fn the_cause_is_the_earliest_failure_of_an_item_that_did_not_complete() {
    let item = |name: &str, state: &str, second: u32, reason: &str| {
        let failure = format!(
            "{{pod: {name}-0, at: '1970-01-01T00:00:0{second}Z', exitCode: 137, reason: \"{reason}\"}}"
        );
        format!("{{name: {name}, role: Task, state: {state}, lastFailures: [{failure}]}}")
    };
    let items = [
        item("a", "Complete", 1, ""),
        item("b", "Failed", 3, "\\e[2J"),
        item("c", "Stopped", 2, "OOMKilled"),
    ]
    .join(",");
    let answer = |reason: &str| {
        let failed = work(
            "w",
            1,
            &format!("status: {{state: Failed, reason: {reason}, items: [{items}]}}"),
        );
        Explanation::of_started(&failed, &Descendants::default(), Time::default())
    };
    let failed = answer("ItemFailed");
    assert_eq!(
        Vec::from_iter(failed.failures.iter().map(|cause| &cause.pod)),
        ["c-0", "b-0"]
    );
    assert!(
        failed.text().contains("Give the pods of c more memory")
            && !failed.text().contains("\x1b[2J")
    );
    assert!(answer("RunTimeout").failures.is_empty());
}

#[test]
fn work_that_is_being_deleted_waits_for_its_pods_whatever_its_record_says() {
    let object = "{metadata: {name: w, deletionTimestamp: '1970-01-01T00:00:00Z'}, status: {state: Running, reason: PodsUp}}";
    let descendants = Descendants {
        pods: vec![raw("metadata: {name: p, finalizers: [a.b/c]}")],
        ..Descendants::default()
    };
    let text = Explanation::of_started(
        &Work::example("wrapper", object),
        &descendants,
        Time::default(),
    )
    .text();
    assert!(
        text.contains("has been Deleting")
            && text.contains("pod p: Deleting")
            && text.contains("a.b/c"),
        "{text}"
    );
    assert!(
        !text.contains("Running") && !text.contains("Nothing holds it up"),
        "{text}"
    );
}

#[test]
fn fewer_pods_are_advised_once() {
    let work = work("w", 9, "status: {state: Pending, reason: NodesFull}");
    let remedies = Explanation::of_waiting(&work, &snapshot(&work, true)).remedies;
    assert_eq!(
        Vec::from_iter(remedies.iter().map(|one| &one.text)),
        [
            "Submit it smaller: main fits now with 2 of its 9 pods (cpu 1 each).",
            "Have nodes added: even empty, they are too few for the pods of main."
        ]
    );
}

#[test]
fn pods_without_requests_are_not_said_to_ask_for_nothing() {
    for (pods, words) in [
        (1, "1 pod, with no resource requests"),
        (2, "2 pods, with no resource requests"),
    ] {
        let template = job(pods, "");
        let object = format!(
            "{{metadata: {{name: w, namespace: team, uid: w}}, spec: {{queue: a, items: [{{name: main, template: {template}}}]}}}}"
        );
        let work = Work::example("wrapper", &object);
        let text = Explanation::of_waiting(&work, &snapshot(&work, true)).text();
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn requeuing_work_waits_on_its_pause() {
    let status = "status: {state: Requeuing, reason: ItemFailed, retryAt: '1970-01-01T00:05:00Z'}";
    let text = Explanation::of_started(
        &work("w", 1, status),
        &Descendants::default(),
        Time::default(),
    )
    .text();
    assert!(
        text.contains("\n  the pause before the next attempt, which ends in 5m"),
        "{text}"
    );
}

#[test]
fn each_flavor_has_its_own_limits_and_the_remedies_are_for_the_nearest() {
    let queue = "{metadata: {name: root.a}, \
        spec: {flavors: [{name: old, nodeSelector: {gpu: old}, max: {cpu: 9}}, {name: new, nodeSelector: {gpu: new}, max: {cpu: 6}}]}, \
        status: {usage: {cpu: 4}, flavors: [{name: new, usage: {cpu: 4}}], running: 1}}";
    let work = work("w", 3, "");
    let answer = Explanation::of_waiting(&work, &snapshot_with(&work, queue, true, Vec::new()));
    let row = |check: &waiting::LimitCheck| {
        format!(
            "{}: {} short by {}",
            check.title(),
            check.resource,
            check.short
        )
    };
    assert_eq!(
        Vec::from_iter(answer.waiting.as_ref().unwrap().limits.iter().map(row)),
        [
            "queue root.a in flavor old: cpu short by 0",
            "nodes in flavor old, for main: pods short by 3",
            "queue root.a in flavor new: cpu short by 1",
            "nodes in flavor new, for main: pods short by 0",
        ]
    );
    let text = answer.text();
    assert!(
        text.contains("max cpu of queue root.a in flavor new raised from 6 to 7"),
        "{text}"
    );
    assert!(
        !text.contains("kubectl patch") && !text.contains("never"),
        "{text}"
    );
}

#[test]
fn a_claim_that_the_user_may_not_read_is_not_taken_to_be_missing() {
    let pod = "{apiVersion: v1, kind: Pod, spec: {containers: [{name: c}], volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]}}";
    let object = format!(
        "{{metadata: {{name: w, namespace: team, uid: w}}, spec: {{queue: a, items: [{{name: main, template: {pod}}}]}}}}"
    );
    let mounting = Work::new(&muster_dialects::known()[0], raw(&object));
    let text = |work, unread| {
        let snapshot = snapshot_with(work, "{metadata: {name: root.a}, spec: {}}", true, unread);
        Explanation::of_waiting(work, &snapshot).text()
    };
    let missing = text(&mounting, vec![]);
    assert!(
        missing.contains("data") && !missing.contains("never"),
        "{missing}"
    );
    let unread = text(&mounting, vec![FitKind::VolumeClaims]);
    assert!(
        !unread.contains("data") && !unread.contains("nodes, for"),
        "{unread}"
    );
    let other = work("w", 1, "");
    assert!(text(&other, vec![FitKind::VolumeClaims]).contains("nodes, for main"));
}
