//! With the controller running, the tools that apply a manifest again find nothing to change.

use std::fs;

use crate::harness::*;
use crate::labs::*;
use crate::work::*;

/// As Argo CD applies.
const SERVER_SIDE: [&str; 2] = ["--server-side", "--field-manager=argocd-controller"];

fn manifests(s: &Scenario, name: &str, template: &Value) -> [Value; 3] {
    let work = [
        job(name, 1, template.clone()),
        deployment(name, 1, template.clone()),
        job_set(name, template.clone()),
    ];
    work.map(|one| {
        with_label(one, QUEUE_LABEL, s.queue.as_str())
            .set("metadata.namespace", s.namespace.as_str())
    })
}

fn text(manifests: &[Value]) -> String {
    manifests
        .iter()
        .map(|one| format!("---\n{one}\n"))
        .collect()
}

fn kubectl(s: &Scenario, verb: &str, flags: &[&str], manifests: &[Value]) {
    s.kubectl(&[&[verb, "--filename=-"], flags].concat(), &text(manifests))
        .unwrap();
}

fn helm_upgrade(s: &Scenario, manifests: &[Value]) {
    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(
        chart.path().join("Chart.yaml"),
        "{apiVersion: v2, name: work, version: 1.0.0}",
    )
    .unwrap();
    fs::write(chart.path().join("templates/work.yaml"), text(manifests)).unwrap();
    helm(
        Some(&s.lab.cluster),
        &[
            "upgrade",
            "--install",
            "work",
            chart.path().to_str().unwrap(),
        ],
    )
    .unwrap();
}

fn assert_no_drift(s: &Scenario, template: &Value) {
    s.label_namespace(SERVED, "true");
    s.node("cpu: 4");
    let all = ["client", "server", "helm"].map(|name| manifests(s, name, template));
    let apply = || {
        kubectl(s, "apply", &[], &all[0]);
        kubectl(s, "apply", &SERVER_SIDE, &all[1]);
        helm_upgrade(s, &all[2]);
    };
    apply();
    s.until_pods(6, |pod| {
        is_running(pod) && !pod.label(WRAPPER_UID).is_empty()
    });
    let specs = || {
        let resumed = |one: &Value| {
            s.until(Kind::of(one), one.name(), |live| {
                live["spec"]["suspend"] != true
            })
        };
        Vec::from_iter(
            all.iter()
                .flatten()
                .map(resumed)
                .map(|live| (live.number("metadata.generation"), live["spec"].clone())),
        )
    };
    s.lab.wait("every admission", || match s.list(WRAPPER) {
        all if all
            .iter()
            .filter(|one| one["status"].holds("Admitted"))
            .count()
            == 9 =>
        {
            Ok(())
        }
        all => Err(format!("{all:?}")),
    });
    let before = specs();
    // It fails if it finds a difference.
    kubectl(s, "diff", &[], &all[0]);
    kubectl(s, "diff", &SERVER_SIDE, &all[1]);
    apply();
    assert_eq!(specs(), before);
}

#[test]
fn with_mutation_the_label_alone_runs_work_without_drift() {
    assert_no_drift(&MUTATING.shared(), &template());
}

#[test]
fn without_mutation_the_label_and_the_gate_run_work_without_drift() {
    assert_no_drift(&VALIDATING.shared(), &gated(template()));
}

#[test]
fn in_an_enforced_namespace_every_pod_counts_against_the_namespaces_queue() {
    let s = MUTATING.shared();
    s.label_namespace(SERVED, "true");
    s.node("cpu: 4");
    s.set_queue("max: {cpu: 1}");
    s.enforce();
    s.create(deployment("server", 1, endless("1")));
    s.until_pods(1, is_running);
    s.kubectl(&["scale", "deployment/server", "--replicas=2"], "")
        .unwrap();
    s.create(with_label(job("item", 1, endless("1")), WRAPPER_UID, "1"));
    s.create(with_label(pod("member", endless("1")), WRAPPER_UID, "1"));
    s.create(pod("bare", endless("1")));
    s.until_pods(4, is_gated);
    for wrapper in [
        "bare",
        s.until_pods(1, |pod| pod.label("job-name") == "item")[0].name(),
    ] {
        s.wrapper_of(wrapper).waits("QueueMaxReached", &[&s.queue]);
    }
    assert_eq!(s.list(POD).iter().filter(|pod| !is_gated(pod)).count(), 1);
    s.until_usage("{cpu: 1, pods: 1}");
}
