//! Why a wrapper's items cannot be run.

use std::sync::Arc;

use muster_api::names::quoted;
use muster_api::{GroupKind, ReadError, TemplateError};
use smol_str::SmolStr;

/// Always permanent: the work fails with `InvalidSpec`, since the same spec and flags give the same error.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ItemError {
    // Where another error was found.
    #[error("item {name:?}: {cause}")]
    InItem { name: String, cause: Box<Self> },
    #[error("task group {name:?}: {cause}")]
    InGroup { name: String, cause: Box<Self> },
    #[error("{field}[{index}]: {cause}")]
    InRule {
        field: &'static str,
        index: usize,
        cause: Box<Self>,
    },
    /// The item is itself a wrapper, and this is its dialect's error.
    #[error(transparent)]
    Nested(Arc<dyn std::error::Error + Send + Sync>),

    // Limits.
    #[error("it has {count} items, more than the limit of {limit}")]
    TooManyItems { count: usize, limit: usize },
    #[error("it has more than the limit of {limit} task groups")]
    TooManyGroups { limit: usize },
    #[error("its gang has {count} pods, more than the limit of {limit}")]
    TooManyPods { count: u64, limit: u32 },
    #[error("it names {count} resources, more than the limit of {limit}")]
    TooManyResources { count: usize, limit: usize },

    // The item's kind.
    #[error("{0} can never be an item, since it grants rights")]
    KindGrantsRights(GroupKind),
    #[error("{0} can never be an item of a wrapper")]
    KindCannotNest(GroupKind),
    #[error(
        "kind {0} is not allowed; an administrator can allow a namespaced kind with --allow-kind {0}"
    )]
    KindNotAllowed(GroupKind),

    // The item's template.
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("its template cannot be used: {0}")]
    Template(TemplateError),
    #[error("its namespace is {given}, but items are created only in the wrapper's own, {own}")]
    OtherNamespace { given: String, own: SmolStr },
    #[error("template.metadata.name {} is not a valid name", quoted(.0))]
    InvalidName(String),
    #[error("template.apiVersion {} is not a version such as v1 or batch/v1", quoted(.0))]
    InvalidApiVersion(String),
    #[error("{path} must be a whole number that is not negative, not {value:.40}")]
    InvalidCount { path: String, value: String },
    #[error("{path} has no container")]
    NoContainer { path: String },

    // The item's other fields.
    #[error("it has neither a template nor a task group")]
    Empty,
    #[error("an item with `existing` must have no template, and must be the only item")]
    InvalidExisting,
    #[error("{} is not a path of .key and [index] steps, such as spec.groups[0].template", quoted(.0))]
    InvalidPath(String),
    #[error("madeBy is for an item without a template, and names one that has a template")]
    InvalidMadeBy,
    #[error("only a Support item without pods and without an end can be optional")]
    InvalidOptional,
    #[error("idleTimeout is for an item with the role Task, no template and no madeBy")]
    InvalidIdleTimeout,

    // Rules for completion and failure.
    #[error("completeWhen and failWhen look at the item's object, so they need a template")]
    RulesWithoutTemplate,
    #[error("it is a Task, but nothing says when it is complete; add completeWhen")]
    TaskWithoutEnd,
    #[error("give exactly one of condition, field and container")]
    AmbiguousRule,
    #[error("a container rule works only on a Pod")]
    ContainerRuleWithoutPod,
    #[error("the Pod has no container {name:?}, only {}", known.join(", "))]
    UnknownContainer { name: String, known: Vec<String> },

    // Task groups.
    #[error("podTemplate: {0}")]
    PodTemplate(TemplateError),
    #[error("path needs the item to have a template")]
    PathWithoutTemplate,
    #[error("selector is empty, so it would take every pod of the namespace")]
    EmptySelector,
    #[error("it is none of the template's groups, so give its path, selector or minResource")]
    UnknownGroup,
    #[error("task groups {0:?} and {1:?} have the same name or path")]
    DuplicateGroup(String, String),
    #[error("its {pods} pods cannot be divided into slices of {size}")]
    UnevenSlices { pods: u32, size: u32 },
    #[error("a group with topology.slice cannot grow, so maxMember must not be above minMember")]
    ElasticSlices,
    #[error("templateFile needs a selector")]
    TemplateFileWithoutSelector,
    #[error("templateFile: no ConfigMap item {item:?} has JSON at {key:?}")]
    TemplateFileNotFound { item: String, key: String },

    // Relations between items.
    #[error("{field} names {name:?}, which is not an item")]
    UnknownItem { field: &'static str, name: String },
    #[error("another item has the same name")]
    DuplicateName,
    #[error("item {item:?} already creates the {kind} {name}")]
    DuplicateObject {
        item: String,
        kind: SmolStr,
        name: String,
    },
    #[error("it comes after {0:?}, which has no end")]
    AfterEndless(String),
    /// The names are quoted.
    #[error("after forms a cycle through item {}", .0.join(", "))]
    Cycle(Vec<String>),
}

impl ItemError {
    pub(super) fn in_item(self, name: &str) -> Self {
        Self::InItem {
            name: name.into(),
            cause: self.into(),
        }
    }

    pub(super) fn in_group(self, name: &str) -> Self {
        Self::InGroup {
            name: name.into(),
            cause: self.into(),
        }
    }
}
