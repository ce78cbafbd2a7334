//! The names that Muster generates for items' objects. Controllers build the names of pods, Services and label values
//! from an object's name, so many kinds allow less than Kubernetes' usual 63 characters.

use muster_api::names;
use serde_json::Value;

use super::Owner;

pub const MAX_LABEL: usize = 63;
/// A letter, a dash and the hash that keeps shortened names apart.
const SHORTEST: usize = 10;

/// What a kind demands of a name.
pub struct NameRules {
    pub length: usize,
    pub allows_dots: bool,
    pub needs_letter: bool,
}

/// The length of `-N`, where N is the last index of `count` things.
pub fn index_length(count: &Value) -> usize {
    1 + count
        .as_u64()
        .unwrap_or(1)
        .saturating_sub(1)
        .to_string()
        .len()
}

/// The longest name that still fits a label once a controller has added a suffix of this length.
pub fn room_before(suffix: usize) -> usize {
    MAX_LABEL.saturating_sub(suffix).max(SHORTEST)
}

impl NameRules {
    pub const USUAL: Self = Self {
        length: MAX_LABEL,
        allows_dots: true,
        needs_letter: false,
    };

    /// For a name that becomes part of a host name.
    pub fn host(length: usize) -> Self {
        Self {
            length,
            allows_dots: false,
            needs_letter: false,
        }
    }

    /// For a name that becomes part of a Service's name.
    pub fn service(length: usize) -> Self {
        Self {
            needs_letter: true,
            ..Self::host(length)
        }
    }

    /// The start of `text`, changed to meet these rules, with room for `rest` more characters.
    fn start(&self, text: &str, rest: usize) -> String {
        let letter =
            (self.needs_letter && text.starts_with(|c: char| c.is_ascii_digit())).then_some('w');
        let characters = text.chars().map(|c| {
            if c == '.' && !self.allows_dots {
                '-'
            } else {
                c
            }
        });
        letter
            .into_iter()
            .chain(characters)
            .take(self.length - rest)
            .collect()
    }
}

/// The name of an object whose template has none: `WRAPPER-ITEM` if its kind allows that. `prefix` is its generateName.
pub fn generate(rules: &NameRules, owner: &Owner, item: &str, prefix: &str) -> String {
    // A name that the API server picks could not be found again after a crash, so it is derived from the UID.
    if !prefix.is_empty() {
        return rules.start(prefix, 5) + &names::digest(&format!("{}/{item}", owner.uid), 5);
    }
    let whole = format!("{}-{item}", owner.name);
    if rules.start(&whole, 0) == whole {
        return whole;
    }
    format!(
        "{}-{}",
        rules.start(&whole, 9).trim_end_matches(['-', '.']),
        names::digest(&whole, 8)
    )
}

#[cfg(test)]
mod tests {
    use muster_api::GroupKind;
    use muster_api::testing::yaml;

    use super::*;
    use crate::item::kinds;
    use crate::testing::owner;

    fn name(api_version: &str, kind: &str, spec: &str, wrapper: &str, prefix: &str) -> String {
        let (object, owner) = (
            yaml(spec),
            Owner {
                name: wrapper.into(),
                ..owner()
            },
        );
        let rules =
            kinds::of(&GroupKind::of(api_version, kind)).name_rules(&object, &owner.namespace);
        generate(&rules, &owner, "main", prefix)
    }

    #[test]
    fn a_made_up_name_is_shortened_only_if_its_kind_needs_that() {
        let set =
            "{replicatedJobs: [{name: workers, replicas: 11, template: {spec: {completions: 4}}}]}";
        let cases = [
            ("batch/v1", "Job", "{completions: 11}", 63),
            (
                "batch/v1",
                "Job",
                "{completionMode: Indexed, completions: 10}",
                61,
            ),
            (
                "batch/v1",
                "Job",
                "{completionMode: Indexed, completions: 11}",
                60,
            ),
            ("apps/v1", "StatefulSet", "{}", 52),
            ("ray.io/v1", "RayCluster", "{}", 53),
            ("ray.io/v1", "RayJob", "{}", 47),
            ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "{}", 48),
            (
                "jobset.x-k8s.io/v1alpha2",
                "JobSet",
                set,
                63 - "-workers-10-3-abcde".len(),
            ),
            (
                "kubeflow.org/v1",
                "TFJob",
                "{tfReplicaSpecs: {PS: {}, Worker: {replicas: 20}}}",
                63 - "-worker-19".len(),
            ),
            ("route.openshift.io/v1", "Route", "{}", 63 - "-team".len()),
        ];
        for (api_version, kind, spec, limit) in cases {
            let of = |length: usize, prefix: &str| {
                name(api_version, kind, spec, &"a".repeat(length - 5), prefix)
            };
            assert_eq!(of(limit, ""), "a".repeat(limit - 5) + "-main", "{kind}");
            assert_eq!(
                [of(limit + 1, "").len(), of(9, &"b".repeat(70)).len()],
                [limit; 2],
                "{kind}"
            );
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
        assert_eq!(
            name("v1", "Pod", "{}", &wrapper, ""),
            names::shortened(&format!("{wrapper}-main"))
        );
    }
}
