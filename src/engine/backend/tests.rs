use muster_api::testing::{seeded, yaml};
use muster_api::{BackendSpec, Quantity, ResourceList, Resources, System, Time};
use muster_workload::testing::{job, owner, pod_template, try_validate};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::submission::Submission;
use super::system::Answer;
use super::{choose, registry, workload};

/// The object that a system gets for these items, and the gang's request.
fn object(name: System, items: &str) -> (Value, Resources) {
    let validated = try_validate(items).unwrap();
    let (gang, backend) = (
        crate::testing::gang(&validated),
        yaml(&format!("name: {name}")),
    );
    let (owner, validated) = (&owner(), &validated);
    let submission = Submission {
        owner,
        attempt: 1,
        backend: &backend,
        priority: 0,
        priority_class: None,
        validated,
        gang: &gang,
    };
    (registry::of(name).object(&submission), gang.request())
}

#[test]
fn min_member_counts_only_pods_that_exist_before_any_runs() {
    let pod = pod_template("cpu: 1");
    let roles =
        format!("{{Launcher: {{template: {pod}}}, Worker: {{replicas: 4, template: {pod}}}}}");
    let each = format!("{{replicas: 2, template: {{spec: {{template: {pod}}}}}}}");
    let sets = format!("replicas: 2, leaderWorkerTemplate: {{size: 3, workerTemplate: {pod}}}");
    for (version, kind, spec, expected) in [
        (
            "apps/v1",
            "StatefulSet",
            format!("replicas: 3, template: {pod}"),
            1,
        ),
        (
            "apps/v1",
            "StatefulSet",
            format!("replicas: 3, podManagementPolicy: Parallel, template: {pod}"),
            3,
        ),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            format!("mpiReplicaSpecs: {roles}"),
            5,
        ),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            format!("launcherCreationPolicy: WaitForWorkersReady, mpiReplicaSpecs: {roles}"),
            4,
        ),
        (
            "jobset.x-k8s.io/v1",
            "JobSet",
            format!(
                "startupPolicy: {{startupPolicyOrder: InOrder}}, replicatedJobs: [{each}, {each}]"
            ),
            2,
        ),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            sets.clone(),
            6,
        ),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            format!("startupPolicy: LeaderReady, {sets}"),
            2,
        ),
        (
            "ray.io/v1",
            "RayJob",
            format!("rayClusterSpec: {{headGroupSpec: {{template: {pod}}}}}"),
            1,
        ),
    ] {
        let items = format!(
            "[{{name: a, template: {{apiVersion: {version}, kind: {kind}, spec: {{{spec}}}}}}}]"
        );
        assert_eq!(
            object(System::Volcano, &items).0["spec"]["minMember"],
            expected,
            "{kind}: {spec}"
        );
    }
}

#[test]
fn with_exclusive_placement_min_member_counts_only_leaders() {
    let pod = pod_template("cpu: 1");
    let min_member = |head: &str, annotations: &str, spec: &str| {
        let template =
            format!("{{{head}, metadata: {{annotations: {{{annotations}}}}}, spec: {{{spec}}}}}");
        object(
            System::Coscheduling,
            &format!("[{{name: a, template: {template}}}]"),
        )
        .0["spec"]["minMember"]
            .take()
    };
    let (job_set, exclusive) = (
        "apiVersion: jobset.x-k8s.io/v1, kind: JobSet",
        "alpha.jobset.sigs.k8s.io/exclusive-topology: rack",
    );
    let jobs = |own: &str| {
        let job = format!(
            "{{metadata: {{annotations: {{{own}}}}}, spec: {{parallelism: 3, template: {pod}}}}}"
        );
        format!("replicatedJobs: [{{replicas: 2, template: {job}}}]")
    };
    assert_eq!(min_member(job_set, exclusive, &jobs("")), 2);
    assert_eq!(min_member(job_set, "", &jobs(exclusive)), 2);
    assert_eq!(
        min_member(
            job_set,
            &format!("{exclusive}, alpha.jobset.sigs.k8s.io/node-selector: x"),
            &jobs("")
        ),
        6
    );
    let sets = format!(
        "replicas: 2, leaderWorkerTemplate: {{size: 3, leaderTemplate: {pod}, workerTemplate: {pod}}}"
    );
    let head = "apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet";
    assert_eq!(
        min_member(
            head,
            "leaderworkerset.sigs.k8s.io/exclusive-topology: rack",
            &sets
        ),
        2
    );
}

#[test]
fn a_manifest_chooses_only_what_its_queue_leaves_open() {
    let choice = |of_queue: &str, of_manifest: &str| {
        let [of_queue, of_manifest]: [Option<BackendSpec>; 2] = [yaml(of_queue), yaml(of_manifest)];
        let (chosen, ignored) = choose(of_queue.as_ref(), of_manifest.as_ref(), "root.a", None)?;
        Some(format!(
            "{} {} {}",
            chosen.name,
            chosen.queue,
            ignored.is_some()
        ))
    };
    assert_eq!(choice("null", "null"), None);
    assert_eq!(
        choice("null", "{name: Volcano, queue: own}").unwrap(),
        "Volcano own false"
    );
    assert_eq!(
        choice("name: Volcano", "{name: Volcano, queue: own}").unwrap(),
        "Volcano own false"
    );
    assert_eq!(
        choice("{name: Volcano, queue: set}", "{name: Volcano, queue: own}").unwrap(),
        "Volcano set true"
    );
    assert_eq!(
        choice("name: YuniKorn", "{name: Volcano, queue: own}").unwrap(),
        "YuniKorn root.a true"
    );
    assert_eq!(
        choice("null", "{name: Coscheduling, queue: own}").unwrap(),
        "Coscheduling  true"
    );
}

#[test]
fn a_release_leaves_the_eviction_and_adds_up_the_time() {
    let condition = |name, reason| json!({"type": name, "status": "True", "reason": reason, "lastTransitionTime": Time::default()});
    for (reason, requeued) in [("Preempted", "True"), ("PodsReadyTimeout", "False")] {
        let conditions = [
            condition("QuotaReserved", ""),
            condition("Admitted", ""),
            condition("Evicted", reason),
        ];
        let before =
            json!({"status": {"conditions": conditions, "accumulatedPastExecutionTimeSeconds": 5}});
        assert!(matches!(workload::answer(&before), Answer::Revoked(_)));
        let patch = workload::release(&before, Time::default() + muster_api::Span::seconds(60));
        let statuses = patch["conditions"]
            .as_array()
            .unwrap()
            .iter()
            .map(|each| each["status"].as_str().unwrap());
        assert_eq!(
            Vec::from_iter(statuses),
            ["True", "False", "False", requeued, "False"]
        );
        assert_eq!(patch["accumulatedPastExecutionTimeSeconds"], 65);
        assert!(matches!(
            workload::answer(&json!({"status": patch})),
            Answer::Waiting(_)
        ));
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_back_end_is_asked_for_exactly_what_is_booked(
        jobs in prop::collection::vec((1..5u32, 1..4000u32, prop::option::weighted(0.2, 0..12usize)), 1..12),
    ) {
        let item = |(index, (pods, cpu, after)): (usize, &(u32, u32, Option<usize>))| {
            let after = after.filter(|before| *before < index).map(|before| format!("j{before}")).unwrap_or_default();
            format!("{{name: j{index}, after: [{after}], template: {}}}", job(*pods, &format!("cpu: {cpu}m")))
        };
        let items = format!("[{}]", Vec::from_iter(jobs.iter().enumerate().map(item)).join(", "));
        let cpu = |list: &Value| serde_json::from_value::<ResourceList>(list.clone()).unwrap()["cpu"];
        let (workload, request) = object(System::Kueue, &items);
        let sets = workload["spec"]["podSets"].as_array().unwrap();
        let charge = |set: &Value| {
            cpu(&set["template"]["spec"]["containers"][0]["resources"]["requests"]).times(set["count"].as_u64().unwrap() as u32)
        };
        prop_assert!(sets.len() <= 8);
        prop_assert_eq!(sets.iter().map(charge).fold(Quantity::ZERO, Quantity::plus), request.get("cpu"));
        for system in [System::Volcano, System::Coscheduling] {
            prop_assert_eq!(cpu(&object(system, &items).0["spec"]["minResources"]), request.get("cpu"));
        }
    }
}
