//! What a controller serves. The engine, the admission policy and the installed rights all follow from it.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_api::{LabelSelector, names};
use muster_dialects::Dialect;
use muster_workload::item::AllowedKinds;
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
}

/// The namespaces in which it runs work.
#[derive(Clone, Debug, Default)]
pub enum Scope {
    #[default]
    All,
    /// Wrappers and items are watched in each of these, so Muster needs no right to them elsewhere.
    Listed(BTreeSet<SmolStr>),
    Selected(LabelSelector),
}

impl Scope {
    pub fn name(text: &str) -> Result<String, &'static str> {
        Some(names::dns_label(text)).filter(|name| name == text).ok_or("it is not the name of a namespace")
    }
}
