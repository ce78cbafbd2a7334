//! Why an object cannot be translated, or is not Muster's to run.

use muster_api::names::quoted;
use muster_api::{ParseError, ReadError, TemplateError};
use muster_workload::item::ItemError;
use serde_json::Value;

use crate::spark::{Problem, Role};

/// Always permanent: only an edit of the object, or of a ConfigMap that it names, can cure it. A condition that may pass
/// by itself is no error, but a `Translation::obstacle`, and the wrapper waits.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SpecError {
    /// The field in which another error was found.
    #[error("{path}: {cause}")]
    At { path: String, cause: Box<Self> },
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Template(#[from] TemplateError),
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error(transparent)]
    Item(#[from] ItemError),

    // Any dialect.
    #[error("it is required")]
    Required,
    #[error("{path} has no {field}")]
    Missing { path: String, field: &'static str },
    #[error("{} is none of {choices}", quoted(value))]
    NotSupported {
        value: String,
        choices: &'static str,
    },
    #[error("it has more than the limit of {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("there are {count}, more than the limit of {limit}")]
    TooLong { count: usize, limit: usize },
    #[error("an earlier entry has the same")]
    Duplicate,

    // The annotations that say where pods go.
    #[error("{} is not a list of flavors' names with commas between them, such as h100,a100", quoted(.0))]
    InvalidFlavors(String),
    #[error("{} is not the key of a node label, such as example.com/rack", quoted(.0))]
    InvalidLabelKey(String),
    #[error("it needs {0} too")]
    NeedsAnnotation(&'static str),
    #[error("slices need work that has one task group, and this has {0}")]
    SlicesOfSeveralGroups(usize),

    // The Spark APIs. None of these quotes a value, which may be a credential.
    /// `field` is the manifest's name for the problem's setting.
    #[error("{field}: {}", problem.message)]
    Spark { field: String, problem: Problem },
    #[error("Muster runs no driver itself; use ClusterMode")]
    ClientMode,
    #[error("it is required, to name a Gateway")]
    GatewayRequired,
    #[error("its ConfigMaps, Ingresses and routes are more than the limit of {limit} items")]
    TooManyAttachments { limit: usize },
    #[error(
        "Services are named after it, so it must be at most {0} lower-case letters, digits and '-', \
         and start with a letter"
    )]
    InvalidServiceName(usize),
    #[error("it is more than {0}")]
    MoreThan(&'static str),
    #[error("give this or spec.{0}.nodeSelector, not both")]
    TwoNodeSelectors(Role),
    #[error("it is not allowed; {advice}")]
    DeniedSetting { advice: &'static str },
    #[error("it must be from 1 to 65535")]
    InvalidPort,
    #[error("it must be a map")]
    NotAMap,
    #[error("it is not a pod template")]
    NotAPodTemplate,
    #[error("spec.volumes has no volume of that name")]
    UnknownVolume,
    #[error("it must be a size such as 2g, 1536m or 2Gi")]
    InvalidMemoryLimit,
    #[error("it is below the {request} that memory and its overhead add up to")]
    LimitBelowRequest { request: String },
    #[error("the only placeholders are {}, {} and {}", known[0], known[1], known[2])]
    UnknownPlaceholder { known: [&'static str; 3] },
    #[error("it must be a host, a path or both, such as spark.example.com/{{{{$appName}}}}")]
    InvalidUrl,

    // Schedules.
    #[error("{} is not a time zone such as Europe/Paris", quoted(.0))]
    UnknownTimeZone(String),
    #[error(
        "{} is not five cron fields or a word such as @daily: {parser_message:.200}",
        quoted(pattern)
    )]
    InvalidCron {
        pattern: String,
        parser_message: String,
    },
    #[error("no such time will ever come")]
    NeverDue,

    // CodeFlare.
    #[error("it has no pod set; give podSets to a component whose kind Muster does not know")]
    NoPodSet,
    #[error("it has {count} pod sets, more than the limit of {limit}")]
    TooManyPodSets { count: usize, limit: usize },
    #[error("{0:?} is not a path such as template.spec.template")]
    InvalidPodSetPath(String),
    #[error("podSets[{index}]: {path} {cause}")]
    PodSet {
        index: usize,
        path: String,
        cause: PodSetCause,
    },
    #[error("podSets lacks {path}")]
    MissingPodSet { path: String },
    #[error("{field} sets {key} to {value:?}, but the template has {own}")]
    PodSetInfoConflict {
        field: &'static str,
        key: String,
        value: String,
        own: Box<Value>,
    },

    // MCAD.
    #[error("its items come to more than the limit of {mebibytes} MiB")]
    ItemsTooLarge { mebibytes: usize },
    #[error("priorityslope {0} is neither a number nor a quantity")]
    InvalidSlope(Value),

    // YuniKorn.
    #[error("{0} is not a number of pods")]
    InvalidPodCount(i64),
    #[error("{} is not a number of retries", quoted(.0))]
    InvalidRetries(String),
    #[error("{} is neither a number of seconds nor a duration such as 5m", quoted(.0))]
    InvalidSeconds(String),
    #[error("{} is neither Equal nor Exists", quoted(.0))]
    InvalidOperator(String),
    #[error("an earlier group is also named {}", quoted(.0))]
    DuplicateGroup(String),
}

/// How a declared pod set differs from its component's template.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PodSetCause {
    #[error("is not a pod template")]
    NotAPodTemplate,
    #[error("is listed twice")]
    Duplicate,
    #[error("has {actual} replicas in the template, not {declared}")]
    WrongCount { actual: u32, declared: u32 },
    #[error("is not a pod set of a {kind}")]
    Unknown { kind: String },
}

impl SpecError {
    pub(crate) fn at(self, path: impl Into<String>) -> Self {
        Self::At {
            path: path.into(),
            cause: self.into(),
        }
    }
}

/// Puts a field's path before the error of a result.
pub(crate) trait AtField<T> {
    fn at(self, path: impl std::fmt::Display) -> Result<T, SpecError>;
}

impl<T, E: Into<SpecError>> AtField<T> for Result<T, E> {
    fn at(self, path: impl std::fmt::Display) -> Result<T, SpecError> {
        self.map_err(|cause| cause.into().at(path.to_string()))
    }
}

/// Why Muster has no record of an object and must not start it. The object is neither failed nor retried.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("it is managed by {0:?}")]
    ManagedBy(String),
    #[error("its status is another operator's")]
    ForeignStatus,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_the_path_of_fields_and_then_the_cause() {
        let error = Err::<(), _>(TemplateError::NotAnObject)
            .at("template")
            .at("spec.components[1]")
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "spec.components[1]: template: it is not an object"
        );
        assert!(
            SpecError::InvalidUrl
                .to_string()
                .ends_with("spark.example.com/{{$appName}}")
        );
    }
}
