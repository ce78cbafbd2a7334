//! The names that Muster makes up for items' objects. Controllers build the names of pods, Services and label values from
//! an object's name, so many kinds allow less than Kubernetes' usual 63 characters.

use muster_api::{GroupKind, names};
use serde_json::Value;

use super::Owner;
use super::inference::replica_specs_key;

const LABEL: usize = 63;
/// A StatefulSet's pods have a label whose value is its name, a dash and a hash of up to 10 characters.
const STATEFUL_SET: usize = 52;
const RAY_CLUSTER: usize = 53;
const RAY_JOB: usize = 47;
/// A letter, a dash and the hash that keeps shortened names apart.
const SHORTEST: usize = 10;

/// What a kind asks of a name.
struct Form {
    length: usize,
    allows_dots: bool,
    needs_letter: bool,
}

/// The length of `-N`, where N is the last index of `count` things.
fn index_length(count: &Value) -> usize {
    1 + count.as_u64().unwrap_or(1).saturating_sub(1).to_string().len()
}

/// What a JobSet adds for the pods of one of its replicatedJobs: `-NAME-JOB-POD`, and `-abcde` if there are completions.
fn job_set_suffix(entry: &Value) -> usize {
    let job = &entry["template"]["spec"];
    let pod = match &job["completions"] {
        Value::Null => index_length(&job["parallelism"]),
        completions => index_length(completions) + "-abcde".len(),
    };
    1 + entry["name"].as_str().map_or(0, str::len) + index_length(&entry["replicas"]) + pod
}

impl Form {
    fn of(kind: &GroupKind, spec: &Value, namespace: &str) -> Self {
        let less = |suffix: usize| LABEL.saturating_sub(suffix).max(SHORTEST);
        let host = |length| Self { length, allows_dots: false, needs_letter: false };
        let service = |length| Self { needs_letter: true, ..host(length) };
        match kind.names() {
            ("", "Service") => service(LABEL),
            ("batch", "Job") if spec["completionMode"] == "Indexed" => host(less(index_length(&spec["completions"]))),
            ("apps", "StatefulSet") => host(STATEFUL_SET),
            ("ray.io", "RayCluster") => service(RAY_CLUSTER),
            ("ray.io", "RayJob") => service(RAY_JOB),
            // The workers of each of its groups are a StatefulSet.
            ("leaderworkerset.x-k8s.io", "LeaderWorkerSet") => service(STATEFUL_SET - "-999".len()),
            ("jobset.x-k8s.io", "JobSet") => {
                let entries = spec["replicatedJobs"].as_array().into_iter().flatten();
                service(less(entries.map(job_set_suffix).max().unwrap_or(0)))
            }
            // It becomes a JobSet whose Jobs its runtime names. This is the longest of the usual ones.
            ("trainer.kubeflow.org", "TrainJob") => service(less("-dataset-initializer-0-0-abcde".len())),
            ("kubeflow.org", name) if let Some(key) = replica_specs_key(name) => {
                let roles = spec[key].as_object().into_iter().flatten();
                let suffixes = roles.map(|(role, entry)| 1 + role.len() + index_length(&entry["replicas"]));
                service(less(suffixes.max().unwrap_or(0)))
            }
            // The host that OpenShift makes up begins with `NAME-NAMESPACE`.
            ("route.openshift.io", "Route") if spec["host"].is_null() && spec["subdomain"].is_null() => {
                Self { allows_dots: true, ..host(less(1 + namespace.len())) }
            }
            _ => Self { allows_dots: true, ..host(LABEL) },
        }
    }

    /// The start of `text` in this form, with room for `rest` more characters.
    fn start(&self, text: &str, rest: usize) -> String {
        let letter = (self.needs_letter && text.starts_with(|c: char| c.is_ascii_digit())).then_some('w');
        let characters = text.chars().map(|c| if c == '.' && !self.allows_dots { '-' } else { c });
        letter.into_iter().chain(characters).take(self.length - rest).collect()
    }
}

/// The name of an object whose template has none: `WRAPPER-ITEM` if its kind allows that. `prefix` is its generateName.
pub fn made_up(kind: &GroupKind, object: &Value, owner: &Owner, item: &str, prefix: &str) -> String {
    let form = Form::of(kind, &object["spec"], &owner.namespace);
    // A name that the API server picks could not be found again after a crash, so it is derived from the UID.
    if !prefix.is_empty() {
        return form.start(prefix, 5) + &names::digest(&format!("{}/{item}", owner.uid), 5);
    }
    let whole = format!("{}-{item}", owner.name);
    if form.start(&whole, 0) == whole {
        return whole;
    }
    format!("{}-{}", form.start(&whole, 9).trim_end_matches(['-', '.']), names::digest(&whole, 8))
}

/// A warning for a name that the API server accepts, although the kind's controller will make no pods for it.
pub fn too_long(kind: &GroupKind, name: &str) -> Option<String> {
    let limit = match kind.names() {
        ("apps", "StatefulSet") => STATEFUL_SET,
        ("ray.io", "RayCluster") => RAY_CLUSTER,
        ("ray.io", "RayJob") => RAY_JOB,
        _ => return None,
    };
    let (length, kind) = (name.len(), &kind.kind);
    (length > limit).then(|| format!("its name has {length} characters, but a {kind}'s can have at most {limit}"))
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;

    use super::*;
    use crate::testing::owner;

    fn name(api_version: &str, kind: &str, spec: &str, wrapper: &str, prefix: &str) -> String {
        let (object, owner) = (yaml(&format!("spec: {spec}")), Owner { name: wrapper.into(), ..owner() });
        made_up(&GroupKind::of(api_version, kind), &object, &owner, "main", prefix)
    }

    #[test]
    fn a_made_up_name_is_shortened_only_if_its_kind_needs_that() {
        let set = "{replicatedJobs: [{name: workers, replicas: 11, template: {spec: {completions: 4}}}]}";
        let cases = [
            ("batch/v1", "Job", "{completions: 11}", 63),
            ("batch/v1", "Job", "{completionMode: Indexed, completions: 10}", 61),
            ("batch/v1", "Job", "{completionMode: Indexed, completions: 11}", 60),
            ("apps/v1", "StatefulSet", "{}", 52),
            ("ray.io/v1", "RayCluster", "{}", 53),
            ("ray.io/v1", "RayJob", "{}", 47),
            ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "{}", 48),
            ("jobset.x-k8s.io/v1alpha2", "JobSet", set, 63 - "-workers-10-3-abcde".len()),
            ("kubeflow.org/v1", "TFJob", "{tfReplicaSpecs: {PS: {}, Worker: {replicas: 20}}}", 63 - "-worker-19".len()),
            ("route.openshift.io/v1", "Route", "{}", 63 - "-team".len()),
        ];
        for (api_version, kind, spec, limit) in cases {
            let of = |length: usize, prefix: &str| name(api_version, kind, spec, &"a".repeat(length - 5), prefix);
            assert_eq!(of(limit, ""), "a".repeat(limit - 5) + "-main", "{kind}");
            assert_eq!([of(limit + 1, "").len(), of(9, &"b".repeat(70)).len()], [limit; 2], "{kind}");
            assert_ne!(of(limit + 1, ""), of(limit + 2, ""), "{kind}");
        }
    }

    #[test]
    fn a_name_that_becomes_a_host_name_has_no_dot_and_a_services_begins_with_a_letter() {
        assert_eq!(name("v1", "ConfigMap", "{}", "7b.v2", ""), "7b.v2-main");
        assert!(name("apps/v1", "StatefulSet", "{}", "7b.v2", "").starts_with("7b-v2-main-"));
        assert!(name("v1", "Service", "{}", "7b.v2", "").starts_with("w7b-v2-main-"));
    }

    #[test]
    fn other_kinds_are_shortened_as_labels_are() {
        let wrapper = "a.".repeat(40) + "a";
        assert_eq!(name("v1", "Pod", "{}", &wrapper, ""), names::shortened(&format!("{wrapper}-main")));
    }
}
