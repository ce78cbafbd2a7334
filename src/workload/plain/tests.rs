use muster_api::testing::{amounts, yaml};
use muster_api::{Existing, GroupKind, ItemSpec, Labels, TaskGroupSpec, names};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::item::{Source, infer, pod_templates};
use crate::testing::{pod_template, raw, try_validate};

fn kind(name: &str) -> &'static PlainKind {
    KINDS.iter().find(|known| known.kind == name).unwrap()
}

fn object(spec: &str) -> Value {
    let spec = spec.replace("POD", &pod_template("cpu: 1"));
    yaml(&format!(
        "{{metadata: {{name: train, uid: u, generation: 1}}, spec: {spec}}}"
    ))
}

/// An object of each kind that has pod templates, with every template that the kind can have.
fn samples() -> Vec<(&'static PlainKind, Value)> {
    let ray = "headGroupSpec: {template: POD}, workerGroupSpecs: [{groupName: a, template: POD}, {groupName: b, template: POD}]";
    let sample = |kind: &PlainKind| match kind.kind {
        "Job" | "Deployment" | "StatefulSet" => "{template: POD}".into(),
        "JobSet" => "{replicatedJobs: [{name: a, template: {spec: {template: POD}}}]}".into(),
        "LeaderWorkerSet" => {
            "{leaderWorkerTemplate: {leaderTemplate: POD, workerTemplate: POD}}".into()
        }
        "RayCluster" => format!("{{{ray}}}"),
        "RayJob" => format!("{{rayClusterSpec: {{{ray}}}, submitterPodTemplate: POD}}"),
        _ => {
            let roles = kind.templates[0].split('/').nth(2).unwrap();
            format!("{{{roles}: {{Master: {{template: POD}}, a/b~c: {{template: POD}}}}}}")
        }
    };
    let kinds = KINDS.iter().filter(|kind| kind.template_holder().is_none());
    kinds.map(|kind| (kind, object(&sample(kind)))).collect()
}

fn apply(object: &mut Value, edit: Edit) -> Result<(), json_patch::PatchError> {
    let (Edit::Suspend(operations) | Edit::Resume(operations) | Edit::ClearStartTime(operations)) =
        edit;
    json_patch::patch(
        object,
        &serde_json::from_value::<json_patch::Patch>(operations.into()).unwrap(),
    )
}

#[test]
fn once_held_and_resumed_every_template_that_is_booked_has_the_gate() {
    for (kind, mut object) in samples() {
        let hold = kind.hold(&object).unwrap();
        apply(&mut object, hold).unwrap();
        assert_eq!(kind.hold(&object), None, "{}", kind.kind);
        assert_eq!(kind.is_suspended(&object), kind.suspend.is_some());
        if let Some(resume) = kind.resume(&object) {
            apply(&mut object, resume).unwrap();
        }
        assert!(
            kind.is_gated(&object) && !kind.is_suspended(&object) && kind.resume(&object).is_none()
        );
        let groups = infer(&kind.group_kind(), "train", &object)
            .unwrap()
            .unwrap();
        assert_eq!(groups.len(), pod_templates(&object).len(), "{}", kind.kind);
        for group in groups {
            let Source::Path(path) = group.source else {
                panic!()
            };
            let gates = &path.get(&object)["spec"]["schedulingGates"];
            assert_eq!(*gates, json!([{"name": "muster.dev/admission"}]), "{path}");
        }
    }
}

#[test]
fn a_job_that_has_run_loses_its_start_time_before_it_gets_the_gate_beside_its_own() {
    let mut job = object("{suspend: true, template: {spec: {schedulingGates: [name: theirs]}}}");
    job["status"] = json!({"startTime": "2026-01-01T00:00:00Z"});
    let first = kind("Job").resume(&job).unwrap();
    assert!(matches!(first, Edit::ClearStartTime(_)));
    apply(&mut job, first).unwrap();
    let second = kind("Job").resume(&job).unwrap();
    apply(&mut job.clone(), second.clone()).unwrap();

    let mut edited = job.clone();
    edited["metadata"]["generation"] = 2.into();
    assert!(apply(&mut edited, second.clone()).is_err());
    apply(&mut job, second).unwrap();
    let expected = "{suspend: false, template: {spec: {schedulingGates: [name: theirs, name: muster.dev/admission]}}}";
    assert_eq!(job["spec"], yaml::<Value>(expected));
}

fn counts(groups: &[TaskGroupSpec]) -> Vec<u32> {
    groups.iter().filter_map(|group| group.min_member).collect()
}

#[test]
fn the_gang_is_what_the_object_still_needs_to_start() {
    let booked = |name, object: &Value, booked| {
        counts(&groups_of_object(kind(name), object, booked).unwrap())
    };
    let mut job = object("{parallelism: 4, completions: 6, template: POD}");
    assert_eq!(booked("Job", &job, Booked::Minimum), [4]);
    job["status"] = json!({"succeeded": 5});
    assert_eq!(booked("Job", &job, Booked::Minimum), [1]);
    job["metadata"]["annotations"] = json!({"muster.dev/topology-slice-size": "2"});
    let sliced = [Booked::Minimum, Booked::Running].map(|how| booked("Job", &job, how));
    assert_eq!(sliced, [[4], [2]]);

    let five = object("{replicas: 5, template: POD}");
    let started = [("main".into(), 2)].into();
    let all = [Booked::Minimum, Booked::Running, Booked::Started(&started)];
    assert_eq!(
        all.map(|how| booked("Deployment", &five, how)),
        [[1], [5], [1]]
    );
    assert_eq!(
        all.map(|how| booked("StatefulSet", &five, how)),
        [[5], [5], [2]]
    );
}

fn work(kind: &str, name: &str, uid: &str) -> Existing {
    let api_version = match kind {
        "Pod" => "v1".into(),
        _ => format!("{}/v1", self::kind(kind).group),
    };
    Existing {
        api_version,
        kind: kind.into(),
        name: name.into(),
        uid: uid.into(),
        ..Existing::default()
    }
}

fn wanted(kind_name: &str, object: &Value, queueing: &str) -> WantedWrapper {
    let groups = groups_of_object(kind(kind_name), object, Booked::Minimum).unwrap();
    WantedWrapper::new(work(kind_name, "train", "u"), groups, yaml(queueing))
}

#[test]
fn the_wrapper_books_what_the_operator_adds_and_copies_no_secret() {
    let head = "{spec: {containers: [{name: a, env: [{name: KEY, value: secret}], resources: {requests: {cpu: 1}}}]}}";
    let spec = format!(
        "{{shutdownAfterJobFinishes: true, rayClusterSpec: {{enableInTreeAutoscaling: true, headGroupSpec: {{template: {head}}}}}}}"
    );
    let wrapper = wanted("RayJob", &object(&spec), "{}").object();
    assert!(!wrapper.to_string().contains("secret"));
    let validated = try_validate(&wrapper["spec"]["items"].to_string()).unwrap();
    let booked = validated
        .groups()
        .map(|group| (&*group.name, group.template_request(), group.expected));
    let expected = [
        ("head", amounts("{cpu: 1500m, memory: 512Mi}"), 1),
        ("submitter", amounts("{cpu: 500m, memory: 200Mi}"), 0),
    ];
    assert_eq!(Vec::from_iter(booked), expected);
    let target = validated.items[0].target.as_ref().unwrap();
    assert_eq!(target.kind, GroupKind::fixed("ray.io", "RayJob"));
}

#[test]
fn a_wrapper_follows_its_object_but_keeps_its_queue_and_its_admitted_size() {
    let job = |pods: u32| object(&format!("{{parallelism: {pods}, template: POD}}"));
    let stored = wanted(
        "Job",
        &job(2),
        "{muster.dev/queue: a, muster.dev/priority: '1'}",
    )
    .object();
    let item: ItemSpec = yaml(&stored["spec"]["items"][0].to_string());
    let annotations: Labels = yaml(&stored["metadata"]["annotations"].to_string());
    let patch = |pods, queueing, has_begun| {
        wanted("Job", &job(pods), queueing).patch(&item, &annotations, has_begun)
    };

    assert_eq!(patch(2, "{muster.dev/priority: '1'}", false), None);
    assert_eq!(patch(3, "{muster.dev/priority: '1'}", true), None);
    let grown = patch(3, "{muster.dev/queue: b}", false).unwrap();
    assert_eq!(grown["spec"]["items"][0]["taskGroups"][0]["minMember"], 3);
    let changed = json!({"muster.dev/queue": "b", "muster.dev/priority": null});
    assert_eq!(grown["metadata"]["annotations"], changed);
}

#[test]
fn the_pods_priority_class_counts_unless_the_object_names_one() {
    let job = object("{template: {spec: {priorityClassName: low, containers: [name: a]}}}");
    let class = |queueing| {
        wanted("Job", &job, queueing).object()["metadata"]["annotations"]["muster.dev/priority-class"].take()
    };
    assert_eq!(
        [class("{}"), class("{muster.dev/priority-class: high}")],
        ["low", "high"]
    );
}

#[test]
fn kueues_keys_count_only_with_the_flag_and_yield_to_musters() {
    let labels = "{kueue.x-k8s.io/queue-name: theirs, kueue.x-k8s.io/max-exec-time-seconds: '60', \
                  kueue.x-k8s.io/priority-class: a, muster.dev/priority-class: b, kueue.x-k8s.io/pod-group-name: g}";
    let meta = raw(&format!("metadata: {{labels: {labels}}}")).meta;
    let (off, on) = (
        Settings::default(),
        Settings {
            kueue_labels: true,
            ..Settings::default()
        },
    );
    assert_eq!(
        (off.is_labelled(&meta), off.gang_name(&meta)),
        (false, None)
    );
    assert_eq!(
        (on.is_labelled(&meta), on.gang_name(&meta)),
        (true, Some("g"))
    );
    assert_eq!(off.queueing(&meta), yaml("muster.dev/priority-class: b"));
    let all =
        "{muster.dev/queue: theirs, muster.dev/run-timeout: 60s, muster.dev/priority-class: b}";
    assert_eq!(on.queueing(&meta), yaml(all));
}

fn bare(index: usize, cpu: u32, annotations: &str) -> BarePod {
    let metadata = format!(
        "{{name: p{index}, labels: {{app: a, rank: '{index}'}}, annotations: {annotations}}}"
    );
    let container =
        format!("{{name: p{index}, args: ['{index}'], resources: {{requests: {{cpu: {cpu}}}}}}}");
    let pod = raw(&format!(
        "{{metadata: {metadata}, spec: {{containers: [{container}]}}}}"
    ));
    BarePod::new(&pod, &Settings::default())
}

#[test]
fn a_gang_that_cannot_start_says_why() {
    let fault = |annotations: [&str; 2]| {
        let pods = [0, 1].map(|index| bare(index, 1, annotations[index]));
        pods_of_gang(&pods.each_ref(), 0).unwrap_err().to_string()
    };
    let two = "{muster.dev/group-size: '2'}";
    assert!(fault([two, "{}"]).starts_with("pod p1 lacks the annotation muster.dev/group-size"));
    assert!(fault([two, "{muster.dev/group-size: '0'}"]).ends_with("not a number from 1 to 20000"));
    assert_eq!(
        fault([two, "{muster.dev/group-size: '2', muster.dev/queue: b}"]),
        r#"the pods of the gang disagree on muster.dev/queue: p0 has "", and p1 has "b""#
    );
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(256))]

    #[test]
    fn a_gang_books_exactly_the_pods_that_it_still_needs(
        sizes in prop::collection::vec(1..4u32, 1..12),
        size in 1..12usize,
        succeeded in 0..4usize,
    ) {
        let annotations = format!("{{muster.dev/group-size: '{size}'}}");
        let pods = Vec::from_iter(sizes.iter().enumerate().map(|(index, cpu)| bare(index, *cpu, &annotations)));
        let (pods, needed) = (Vec::from_iter(&pods), size.saturating_sub(succeeded).max(1));
        let whole = pods_of_gang(&pods, succeeded);
        prop_assert_eq!(whole.is_ok(), pods.len() >= needed);
        if let Ok(whole) = whole {
            let wrapper = WantedWrapper::new(work("Pod", "gang", ""), groups_of_pods(whole).unwrap(), Labels::new());
            let validated = try_validate(&wrapper.object()["spec"]["items"].to_string()).unwrap();
            let booked = validated.groups().map(|group| group.template_request().times(group.min_member));
            let cpu: u32 = sizes[..needed].iter().sum();
            prop_assert_eq!(booked.sum::<muster_api::Resources>(), amounts(&format!("cpu: {cpu}")));
            let distinct = std::collections::BTreeSet::from_iter(&sizes[..needed]);
            prop_assert_eq!(validated.groups().count(), distinct.len());
        }
    }

    #[test]
    fn any_two_gangs_get_valid_and_different_wrapper_names(a in "\\PC{1,80}", b in "[a-zA-Z._-]{1,80}") {
        let [first, second] = [&a, &b].map(|name| wrapper_name(&work("Pod", name, "")));
        prop_assert_eq!(first == second, a == b);
        prop_assert_eq!(names::dns_label(&first), first);
    }
}
