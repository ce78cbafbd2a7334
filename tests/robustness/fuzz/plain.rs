//! Damaged Jobs, pods and other plain work, taken as the engine takes them: given a Wrapper, held back and let go.

use fastrand::Rng;
use muster::internals::Options;
use muster_api::testing::yaml;
use muster_api::{Existing, GroupKind, ItemSpec, Labels, TaskGroupSpec, WrapperSpec, json, labels};
use muster_workload::plain::{self, BarePod, Booked, Edit, PlainKind, WantedWrapper};
use muster_workload::testing::pod_template;
use muster_workload::view::Raw;
use serde_json::{Value, json};

use super::dialects::{now, step};
use super::{objects, run, tree};

/// The kinds that are no item among `objects::ITEMS`, or that must be written otherwise as plain work.
const MORE: [(&str, &str, &str); 3] = [
    (
        "batch/v1",
        "Job",
        "{parallelism: 2, completions: 3, suspend: true, template: POD}",
    ),
    ("apps/v1", "Deployment", "{replicas: 2, template: POD}"),
    (
        "ray.io/v1",
        "RayJob",
        "{shutdownAfterJobFinishes: true, rayClusterSpec: {headGroupSpec: {template: POD}}}",
    ),
];

fn read(object: &Value) -> Result<Raw, String> {
    json::read("", &object.to_string()).map_err(|cause| cause.to_string())
}

/// The Wrapper is valid, and once it exists it needs no update.
fn check_wrapper(work: &Existing, groups: &[TaskGroupSpec], queueing: &Labels) {
    let wanted = || WantedWrapper::new(work.clone(), groups.to_vec(), queueing.clone());
    let mut wrapper = wanted().object();
    let item: ItemSpec = serde_json::from_value(wrapper["spec"]["items"][0].clone()).unwrap();
    let meta = read(&wrapper).unwrap().meta;
    assert!(meta.name.len() <= 63, "the name is too long");
    let update = wanted().patch(&item, &meta.annotations, false);
    assert!(update.is_none(), "the Wrapper does not settle");

    // The Wrapper itself reports a priority or a timeout that it cannot read.
    let identity = json!({"metadata": {"namespace": "team", "uid": "uid", "annotations": null}});
    json_patch::merge(&mut wrapper, &identity);
    let settings = Options::default().settings().unwrap();
    let mut dialects = settings.dialects.iter();
    let native = dialects.find(|one| *one.names() == WrapperSpec::NAMES);
    let stepped = step(&**native.unwrap(), &settings, &wrapper.to_string(), now());
    assert_eq!(stepped.err(), None, "the Wrapper is invalid");
}

/// Applies edits until none is left, which takes at most two.
fn settle(object: &mut Value, next: impl Fn(&Value) -> Option<Edit>) -> Result<(), String> {
    for _ in 0..=2 {
        let Some(Edit::Suspend(edit) | Edit::Resume(edit) | Edit::ClearStartTime(edit)) =
            next(object)
        else {
            return Ok(());
        };
        let patch: json_patch::Patch = serde_json::from_value(edit.into()).unwrap();
        json_patch::patch(object, &patch).map_err(|cause| cause.to_string())?;
    }
    panic!("the edits do not end");
}

fn check_object(kind: &PlainKind, work: &Existing, mut object: Value) -> Result<(), String> {
    let queueing = plain::Settings::default().queueing(&read(&object)?.meta);
    settle(&mut object, |object| kind.hold(object))?;
    assert!(
        kind.is_suspended(&object) || kind.is_gated(&object),
        "it is not held"
    );
    settle(&mut object, |object| kind.resume(object))?;
    assert!(
        !kind.is_suspended(&object) && kind.is_gated(&object),
        "it is not let go with the gate"
    );
    for booked in [Booked::Minimum, Booked::Running] {
        let groups = plain::groups_of_object(kind, &object, booked).map_err(|e| e.to_string())?;
        check_wrapper(work, &groups, &queueing);
    }
    Ok(())
}

#[test]
fn a_damaged_labelled_object_is_refused_or_gets_a_valid_wrapper_and_can_be_held() {
    let sound = objects::ITEMS.iter().chain(&MORE).filter_map(|(api_version, kind, spec)| {
        plain::kind_of(&GroupKind::of(api_version, kind))?;
        let spec: Value = yaml(&spec.replace("POD", &pod_template("cpu: 1")));
        let metadata = json!({"name": "train", "uid": "uid", "generation": 1, "labels": {labels::QUEUE: "a"}});
        let object = json!({"metadata": metadata, "spec": spec, "status": {"startTime": now(), "succeeded": 1}});
        Some((api_version, kind, object))
    });
    let sound = Vec::from_iter(sound);
    let make = |rng: &mut Rng| {
        let (api_version, kind, mut object) = rng.choice(&sound).unwrap().clone();
        tree::damage(rng, &mut object, &Value::Null);
        json!([api_version, kind, object]).to_string()
    };
    run(300, make, |text| {
        let (api_version, kind, object): (String, String, Value) =
            serde_json::from_str(text).map_err(|cause| cause.to_string())?;
        let work = Existing {
            api_version,
            kind,
            name: "train".into(),
            uid: "uid".into(),
            ..Existing::default()
        };
        check_object(plain::kind_of(&work.group_kind()).unwrap(), &work, object)
    });
}

#[test]
fn a_damaged_gang_of_pods_is_refused_or_gets_a_valid_wrapper() {
    let pod = |name: &str| {
        let mut pod: Value = yaml(&pod_template("cpu: 1"));
        let own = json!({labels::QUEUE: "a", labels::GROUP: "mpi"});
        pod["metadata"] =
            json!({"name": name, "labels": own, "annotations": {labels::GROUP_SIZE: "2"}});
        pod
    };
    let make = |rng: &mut Rng| {
        let mut pods = [pod("a"), pod("b")];
        let damaged = rng.usize(..pods.len());
        tree::damage(rng, &mut pods[damaged], &Value::Null);
        json!(pods).to_string()
    };
    run(200, make, |text| {
        let pods: [Value; 2] = serde_json::from_str(text).map_err(|cause| cause.to_string())?;
        let (pods, settings) = (
            [read(&pods[0])?, read(&pods[1])?],
            plain::Settings::default(),
        );
        let [first, second] = pods.each_ref().map(|pod| BarePod::new(pod, &settings));
        let groups = plain::pods_of_gang(&[&first, &second], 0).and_then(plain::groups_of_pods);
        let work = Existing {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: settings
                .gang_name(&pods[0].meta)
                .ok_or("it has no gang")?
                .into(),
            ..Existing::default()
        };
        check_wrapper(&work, &groups.map_err(|e| e.to_string())?, &first.queueing);
        Ok(())
    });
}
