//! Where each known kind keeps its pod templates, and how many pods it makes from them.

use muster_api::{GroupKind, Labels, names};
use serde_json::Value;

use super::error::ItemError;
use super::{Path, Source, job_progress, ray};

/// A task group as an object's own fields describe it.
#[derive(Clone, Debug)]
pub struct InferredGroup {
    pub name: String,
    pub source: Source,
    /// The pods that the gang needs.
    pub count: u32,
    /// The pods that the object can still run at once, by its spec and status.
    pub capacity: u32,
    /// False if the pods come only later in the object's run, so that the start does not wait for them.
    pub at_start: bool,
    /// How many of them exist before any pod of the object runs.
    pub at_once: u32,
    /// Labels that the kind's controller adds, which anti-affinity often selects by.
    pub labels: Labels,
    /// For pods that have no template in the object: what they look like.
    pub shape: Value,
    /// A pod spec with the containers that the kind's controller adds to the template's, or null.
    pub added: Value,
}

pub(super) type Groups = Result<Vec<InferredGroup>, ItemError>;

pub(super) fn group(name: &str, path: Path, count: u32) -> InferredGroup {
    let (name, source) = (names::dns_label(name), Source::Path(path));
    let (labels, shape, added) = (Labels::new(), Value::Null, Value::Null);
    InferredGroup { name, source, count, capacity: count, at_start: true, at_once: count, labels, shape, added }
}

pub(super) fn number(object: &Value, path: &Path) -> Result<Option<u32>, ItemError> {
    match path.get(object) {
        Value::Null => Ok(None),
        value => match value.as_u64() {
            Some(number) => Ok(Some(number.try_into().unwrap_or(u32::MAX))),
            None => Err(ItemError::InvalidCount { path: path.to_string(), value: value.to_string() }),
        },
    }
}

fn replicas(object: &Value, parent: &Path) -> Result<u32, ItemError> {
    Ok(number(object, &parent.then("replicas"))?.unwrap_or(1))
}

pub(super) fn elements(object: &Value, list: &Path) -> Vec<Path> {
    (0..list.get(object).as_array().map_or(0, Vec::len)).map(|index| list.clone().index(index)).collect()
}

fn pods_at_once(object: &Value, job: &Path) -> Result<u32, ItemError> {
    let parallelism = number(object, &job.then("parallelism"))?.unwrap_or(1);
    Ok(parallelism.min(number(object, &job.then("completions"))?.unwrap_or(u32::MAX)))
}

fn job(object: &Value, name: &str) -> Groups {
    let labels = ["job-name", "batch.kubernetes.io/job-name"].map(|key| (key.to_owned(), name.to_owned())).into();
    let group = group("main", Path::keys("spec.template"), pods_at_once(object, &Path::keys("spec"))?);
    Ok(vec![InferredGroup { labels, capacity: group.count.min(job_progress(object).remaining), ..group }])
}

/// The Jobs of one of a JobSet's replicatedJobs that will not run again. A failure policy can restart those that succeeded.
fn finished_jobs(job_set: &Value, name: &str) -> u32 {
    let mut statuses = job_set["status"]["replicatedJobsStatus"].as_array().into_iter().flatten();
    let status = statuses.find(|status| status["name"] == name).filter(|_| job_set["spec"]["failurePolicy"].is_null());
    status.and_then(|status| status["succeeded"].as_u64()?.try_into().ok()).unwrap_or(0)
}

/// With exclusive placement, a Job's other pods are refused until its first has a node, unless nodes were labelled for it.
fn places_leaders_first(job_set: &Value, entry: &Value) -> bool {
    let holders = [job_set, &entry["template"]];
    let has = |key: &str| holders.iter().any(|holder| !holder["metadata"]["annotations"][key].is_null());
    has("alpha.jobset.sigs.k8s.io/exclusive-topology") && !has("alpha.jobset.sigs.k8s.io/node-selector")
}

fn job_set(object: &Value) -> Groups {
    let one = |(index, entry): (usize, &Path)| {
        let (jobs, pods) = (replicas(object, entry)?, pods_at_once(object, &entry.then("template.spec"))?);
        let name = entry.get(object)["name"].as_str().unwrap_or("job");
        let count = jobs.saturating_mul(pods);
        let capacity = jobs.saturating_sub(finished_jobs(object, name)).saturating_mul(pods);
        let at_start = entry.get(object)["dependsOn"].is_null();
        let waits = index > 0 && object["spec"]["startupPolicy"]["startupPolicyOrder"] == "InOrder";
        let at_once = match (waits, places_leaders_first(object, entry.get(object))) {
            (true, _) => 0,
            (false, true) => jobs.min(count),
            (false, false) => count,
        };
        Ok(InferredGroup { capacity, at_start, at_once, ..group(name, entry.then("template.spec.template"), count) })
    };
    elements(object, &Path::keys("spec.replicatedJobs")).iter().enumerate().map(one).collect()
}

/// The field that holds the roles of a Kubeflow training job.
pub fn replica_specs_key(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "PyTorchJob" => "pytorchReplicaSpecs",
        "TFJob" => "tfReplicaSpecs",
        "MPIJob" => "mpiReplicaSpecs",
        "XGBoostJob" => "xgbReplicaSpecs",
        "PaddleJob" => "paddleReplicaSpecs",
        "JAXJob" => "jaxReplicaSpecs",
        "MXJob" => "mxReplicaSpecs",
        _ => return None,
    })
}

fn training_job(object: &Value, key: &str) -> Groups {
    let roles = Path::keys("spec").key(key);
    let one = |role: &String| {
        let entry = roles.clone().key(role);
        let group = group(role, entry.then("template"), replicas(object, &entry)?);
        let waits = role == "Launcher" && object["spec"]["launcherCreationPolicy"] == "WaitForWorkersReady";
        Ok(InferredGroup { at_once: if waits { 0 } else { group.count }, ..group })
    };
    roles.get(object).as_object().into_iter().flat_map(|roles| roles.keys()).map(one).collect()
}

fn leader_worker_set(object: &Value) -> Groups {
    let template = Path::keys("spec.leaderWorkerTemplate");
    let (sets, size) = (replicas(object, &Path::keys("spec"))?, number(object, &template.then("size"))?.unwrap_or(1));
    // With exclusive placement, workers are made only once their leader has a node.
    let is_exclusive = !object["metadata"]["annotations"]["leaderworkerset.sigs.k8s.io/exclusive-topology"].is_null();
    let waits = is_exclusive || object["spec"]["startupPolicy"] == "LeaderReady";
    let workers = |size: u32, leaders: u32| {
        let group = group("workers", template.then("workerTemplate"), sets.saturating_mul(size));
        InferredGroup { at_once: if waits { leaders } else { group.count }, ..group }
    };
    Ok(if template.get(object)["leaderTemplate"].is_null() {
        vec![workers(size, sets)]
    } else {
        vec![group("leader", template.then("leaderTemplate"), sets), workers(size.saturating_sub(1), 0)]
    })
}

/// The task groups of an object called `name`, or `None` if Muster does not know its kind's pods.
pub fn infer(kind: &GroupKind, name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
    let mut groups = match kind.names() {
        ("", "Pod") => vec![group("main", Path::default(), 1)],
        ("batch", "Job") => job(object, name)?,
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") => {
            let group = group("main", Path::keys("spec.template"), replicas(object, &Path::keys("spec"))?);
            let one_by_one = kind.kind == "StatefulSet" && object["spec"]["podManagementPolicy"] != "Parallel";
            vec![InferredGroup { at_once: if one_by_one { 1 } else { group.count }, ..group }]
        }
        ("jobset.x-k8s.io", "JobSet") => job_set(object)?,
        ("kubeflow.org", kind) if let Some(key) = replica_specs_key(kind) => training_job(object, key)?,
        ("ray.io", "RayCluster") => ray::cluster(object, &Path::keys("spec"), None)?,
        ("ray.io", "RayJob") => ray::job(object, name)?,
        ("leaderworkerset.x-k8s.io", "LeaderWorkerSet") => leader_worker_set(object)?,
        _ => return Ok(None),
    };
    for index in 1..groups.len().min(super::groups::MAX_GROUPS) {
        if groups[..index].iter().any(|earlier| earlier.name == groups[index].name) {
            groups[index].name = names::shortened(&format!("{}-{index}", groups[index].name));
        }
    }
    Ok(Some(groups))
}

/// For a kind that Muster can scale: the field of its spec that says how many pods it makes.
pub fn size_field(kind: &GroupKind) -> Option<&'static str> {
    match kind.names() {
        ("batch", "Job") => Some("parallelism"),
        ("apps", "Deployment" | "StatefulSet" | "ReplicaSet") => Some("replicas"),
        _ => None,
    }
}

/// Everything in an object that looks like a pod template, with the `replicas` beside it.
pub fn pod_templates(object: &Value) -> Vec<(Path, u32)> {
    fn visit(value: &Value, path: Path, found: &mut Vec<Path>) {
        match value {
            _ if value["spec"]["containers"].is_array() => found.push(path),
            Value::Object(fields) => {
                let nested = fields.iter().filter(|(_, field)| field.is_object() || field.is_array());
                nested.for_each(|(key, field)| visit(field, path.clone().key(key), found));
            }
            Value::Array(list) => {
                list.iter().enumerate().for_each(|(i, each)| visit(each, path.clone().index(i), found))
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    visit(object, Path::default(), &mut found);
    found.into_iter().map(|path| (path.clone(), replicas(object, &path.parent()).unwrap_or(1))).collect()
}
