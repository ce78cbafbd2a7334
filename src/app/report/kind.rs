//! The kinds under which work is shown, and the ways in which a user may spell them.

use muster_api::crd::Names;
use muster_api::{Existing, GroupKind};
use muster_workload::item::Resource;
use muster_workload::plain;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
}

const SHORT_NAMES: [(&str, &str); 8] = [
    ("po", "Pod"),
    ("deploy", "Deployment"),
    ("sts", "StatefulSet"),
    ("rs", "ReplicaSet"),
    ("cj", "CronJob"),
    ("lws", "LeaderWorkerSet"),
    ("sparkapp", "SparkApplication"),
    ("sparkconn", "SparkConnect"),
];

impl Kind {
    /// A gang of bare pods. No API server has this kind.
    pub const GANG: Self = Self::new("", Existing::GANG);
    pub const POD: Self = Self::new("", "Pod");
    pub const CRON_JOB: Self = Self::new("batch", "CronJob");
    pub const REPLICA_SET: Self = Self::new("apps", "ReplicaSet");

    const fn new(group: &'static str, name: &'static str) -> Self {
        Self { group, name }
    }

    pub fn of(names: &Names) -> Self {
        Self::new(names.group, names.kind)
    }

    /// The kinds that plain work can have.
    pub fn plain() -> impl Iterator<Item = Self> {
        let objects = plain::KINDS.iter();
        let objects = objects.map(|known| Self::new(known.group, known.kind));
        objects.chain([Self::POD, Self::GANG])
    }

    /// The kinds of the objects that can be plain work, a part of it, or its maker.
    pub fn related() -> impl Iterator<Item = Self> {
        let objects = Self::plain().filter(|kind| *kind != Self::GANG);
        objects.chain([Self::REPLICA_SET, Self::CRON_JOB])
    }

    pub fn of_plain(work: &Existing) -> Option<Self> {
        let group = work.group_kind().group;
        Self::plain().find(|kind| kind.group == group && kind.name == work.shown_kind())
    }

    pub fn group_kind(self) -> GroupKind {
        GroupKind::fixed(self.group, self.name)
    }

    /// Whether it is one of Kubernetes' own, which every cluster serves in version `v1`.
    pub fn is_built_in(self) -> bool {
        !self.group.contains('.')
    }

    pub fn plural(self) -> String {
        Resource::from(self.group_kind()).plural
    }

    fn with_group(self, word: String) -> String {
        match self.group {
            "" => word,
            group => format!("{word}.{group}"),
        }
    }

    /// Such as `jobs.batch`.
    pub fn resource(self) -> String {
        self.with_group(self.plural())
    }

    /// As `kubectl get -o name` writes an object, such as `job.batch/train`.
    pub fn reference(self, name: &str) -> String {
        format!("{}/{name}", self.with_group(self.name.to_lowercase()))
    }

    /// Whether kubectl would take a word for this kind: the singular, the plural or the short name, in any case, and
    /// with or without the version and the group.
    pub fn is_called(self, word: &str) -> bool {
        let word = word.to_ascii_lowercase();
        let (word, group) = word.split_once('.').unwrap_or((&word, self.group));
        let is_version = |text: &str| {
            let number = text.strip_prefix('v');
            number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
        };
        let group = match group.split_once('.') {
            Some((version, group)) if is_version(version) => group,
            _ => group,
        };
        group == self.group
            && (self.name.eq_ignore_ascii_case(word)
                || self.plural() == word
                || SHORT_NAMES.contains(&(word, self.name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_known_by_each_of_kubectls_spellings() {
        for (words, kinds) in [
            ("job jobs Job JOBS job.batch jobs.v1.batch", "Job"),
            ("deploy deployments.apps deploy.apps", "Deployment"),
            ("po pod pods pods.v1.", "Pod"),
            ("gang gangs", "Gang"),
            ("jobset jobsets.v1alpha2.jobset.x-k8s.io", "JobSet"),
            ("lws", "LeaderWorkerSet"),
            ("job.apps job.v1.apps pod.batch jo . .batch", ""),
        ] {
            for word in words.split(' ') {
                let found = Kind::plain().filter(|kind| kind.is_called(word));
                assert_eq!(
                    String::from_iter(found.map(|kind| kind.name)),
                    kinds,
                    "{word}"
                );
            }
        }
    }

    #[test]
    fn the_plural_of_each_dialect_is_that_of_its_definition() {
        let dialects = muster_dialects::known();
        let all = dialects.iter().map(|dialect| dialect.names());
        for names in all.chain([&muster_dialects::schedule::NAMES]) {
            assert_eq!(Kind::of(names).plural(), names.plural);
        }
    }
}
