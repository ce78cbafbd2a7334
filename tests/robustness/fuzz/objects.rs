//! Sound objects to start from: the samples, the manifests of `faults`, and an item of each kind that is inferred.

use muster::internals::manifest;
use muster::internals::manifest::Cursor;
use muster_api::testing::yaml;
use muster_dialects::Dialect;
use muster_workload::testing::pod_template;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::faults::{Form, Id, Work};

/// Each kind's spec, in which POD stands for a pod template.
pub const ITEMS: [(&str, &str, &str); 7] = [
    ("apps/v1", "StatefulSet", "{replicas: 2, template: POD}"),
    (
        "v1",
        "PersistentVolumeClaim",
        "{storageClassName: a, resources: {requests: {storage: 1Gi}}}",
    ),
    (
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        "{replicatedJobs: [{name: a, replicas: 2, template: {spec: {template: POD}}}]}",
    ),
    (
        "kubeflow.org/v1",
        "PyTorchJob",
        "{pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 2, template: POD}}}",
    ),
    (
        "ray.io/v1",
        "RayJob",
        "{rayClusterSpec: {headGroupSpec: {template: POD}}}",
    ),
    (
        "ray.io/v1",
        "RayCluster",
        "{headGroupSpec: {template: POD}, workerGroupSpecs: [{replicas: 2, numOfHosts: 2, template: POD}]}",
    ),
    (
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "{replicas: 2, leaderWorkerTemplate: {size: 2, workerTemplate: POD}}",
    ),
];

/// The text of each file in a folder of `samples/` whose name ends so.
pub fn samples(folder: &str, extension: &str) -> Vec<String> {
    let entries =
        std::fs::read_dir(format!("{}/samples/{folder}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect()
}

pub fn manifests() -> Vec<String> {
    ["", "spark", "yunikorn"]
        .map(|folder| samples(folder, "yaml"))
        .concat()
}

pub fn documents(text: &str) -> Vec<Value> {
    manifest::parse("", text)
        .unwrap()
        .iter()
        .map(|tree| Cursor::root("", tree).value())
        .collect()
}

pub fn sampled(api_version: &str, kind: &str) -> Vec<Value> {
    let all = manifests().into_iter().flat_map(|text| documents(&text));
    all.filter(|object| object["apiVersion"] == api_version && object["kind"] == kind)
        .collect()
}

pub fn of(dialect: &dyn Dialect) -> Vec<Value> {
    let names = dialect.names();
    let forms = if dialect.disable_name().is_none() {
        Form::VARIANTS.iter().copied().map(Some).collect()
    } else {
        vec![None]
    };
    let work = |(form, is_on)| Work {
        names,
        id: Id::new("", "team", "train"),
        form,
        queue: "root.default",
        priority: 1,
        suspend: false,
        pods: 2,
        cpu: 1,
        retries: is_on,
        is_fleeting: is_on,
        is_greedy: is_on,
        revision: 0,
        traits: Default::default(),
    };
    let works = forms
        .into_iter()
        .flat_map(|form| [(form, false), (form, true)])
        .map(work);
    let mut all = Vec::from_iter(works.map(|work| work.manifest()));
    for (api_version, kind, spec) in ITEMS {
        let spec: Value = yaml(&spec.replace("POD", &pod_template("cpu: 1")));
        let item = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "item"}, "spec": spec});
        let mut object = all[0].clone();
        let homes = [
            "/items/1/template",
            "/components/0/template",
            "/resources/GenericItems/1/generictemplate",
        ];
        if let Some(home) = homes
            .into_iter()
            .find(|home| object["spec"].pointer(home).is_some())
        {
            *object["spec"].pointer_mut(home).unwrap() = item;
            all.push(object);
        }
    }
    all.extend(sampled(&names.api_version(), names.kind));
    for object in &mut all {
        json_patch::merge(
            object,
            &json!({"metadata": {"namespace": "team", "uid": "uid", "annotations": {}}}),
        );
    }
    all
}
