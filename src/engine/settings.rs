//! What a controller serves. The engine, the admission policy and the installed rights all follow from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::crd::Names;
use muster_api::{LabelSelector, names};
use muster_dialects::{Dialect, driven, kubeflow, schedule, subtree};
use muster_workload::item::AllowedKinds;
use muster_workload::plain;
use smol_str::SmolStr;

pub struct Settings {
    pub dialects: Vec<Arc<dyn Dialect>>,
    pub allowed: AllowedKinds,
    pub scope: Scope,
    /// Whether `root.default` exists, without limits, unless it is defined.
    pub default_queue: bool,
    /// Whether an API starts no new work while its admission policy is not in force.
    pub requires_policy: bool,
    /// Whether wrappers evict each other within quota trees.
    pub quota_preemption: bool,
    pub plain: plain::Settings,
    pub drivers: driven::Drivers,
}

/// A kind that Muster serves if its CRD is installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Api {
    /// By its position in the settings.
    Dialect(usize),
    Schedule,
    /// By the position of its API group.
    Subtree(usize),
}

impl Settings {
    pub(crate) fn apis(&self) -> Vec<Api> {
        let has_schedules = self
            .dialects
            .iter()
            .any(|dialect| dialect.disable_name() == Some(kubeflow::SWITCH));
        let has_trees = self
            .dialects
            .iter()
            .any(|dialect| dialect.uses_quota_trees());
        let subtrees = (0..subtree::NAMES.len())
            .map(Api::Subtree)
            .filter(|_| has_trees);
        (0..self.dialects.len())
            .map(Api::Dialect)
            .chain(has_schedules.then_some(Api::Schedule))
            .chain(subtrees)
            .collect()
    }

    pub(crate) fn names(&self, api: Api) -> &'static Names {
        match api {
            Api::Dialect(index) => self.dialects[index].names(),
            Api::Schedule => &schedule::NAMES,
            Api::Subtree(index) => &subtree::NAMES[index],
        }
    }

    /// The part of an API's schema by which Muster's CRD differs from the original.
    pub(crate) fn own_field(&self, api: Api) -> &'static str {
        match api {
            Api::Dialect(index) => self.dialects[index].record_schema(),
            Api::Schedule => schedule::OWN_FIELD,
            Api::Subtree(_) => subtree::OWN_FIELD,
        }
    }
}

/// The namespaces in which Muster runs work. Pods of all namespaces still count for node fit.
#[derive(Clone, Debug, Default)]
pub enum Scope {
    #[default]
    All,
    /// Wrappers and items are watched in each of these, so Muster needs no right to them elsewhere.
    Listed(BTreeSet<SmolStr>),
    Selected(LabelSelector),
}

#[derive(Debug, thiserror::Error)]
#[error("it is not the name of a namespace")]
pub struct InvalidNamespace;

impl Scope {
    pub fn name(text: &str) -> Result<String, InvalidNamespace> {
        Some(names::dns_label(text))
            .filter(|name| name == text)
            .ok_or(InvalidNamespace)
    }
}
