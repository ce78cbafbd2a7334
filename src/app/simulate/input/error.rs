//! Why files do not make a scenario. Each error follows from the user's input alone, so a retry cannot help.

use std::collections::BTreeMap;
use std::fmt;

use muster_api::{MAX_FLAVORS, MAX_QUEUE_DEPTH, ParseError};
use muster_workload::item::{ItemError, MAX_PODS};

use crate::app::manifest::{Cursor, MAX_FILE, ManifestError};

pub const MAX_JOBS: usize = 1_000_000;
pub const MAX_NODES: usize = 100_000;
pub const MAX_NAME: usize = 253;
pub const MAX_OVERESTIMATE: f64 = 1000.0;
const EXPECTED_DOCUMENT: &str = "expected a manifest with a kind, or nodes, jobs or random";

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    /// `place` is the file and the line, and the field if there is one.
    #[error("{place}: {problem}")]
    Invalid { place: String, problem: Problem },
    #[error("there are no nodes: add Node manifests, or a document with a list of nodes{0}")]
    NoNodes(IgnoredInput),
    #[error("there are no jobs: add a document with jobs or random, or an SWF log{0}")]
    NoJobs(IgnoredInput),
}

/// What was read but had no effect, which is the likely reason why there are no nodes or no jobs.
#[derive(Debug)]
pub struct IgnoredInput {
    pub skipped: BTreeMap<&'static str, usize>,
    pub warnings: Vec<String>,
}

impl fmt::Display for IgnoredInput {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.skipped
            .iter()
            .try_for_each(|(cause, count)| write!(out, "\n  {count} skipped: {cause}"))?;
        self.warnings
            .iter()
            .try_for_each(|warning| write!(out, "\n  {warning}"))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    // Trace documents.
    #[error("{EXPECTED_DOCUMENT}")]
    NotATrace,
    #[error("unknown field; {EXPECTED_DOCUMENT}")]
    UnknownList,
    #[error("it is already on line {0}")]
    RepeatedField(u64),
    #[error("a trace may have at most {MAX_JOBS} jobs")]
    TooManyJobs,
    #[error("there may be at most {MAX_NODES} nodes")]
    TooManyNodes,
    #[error("a name may have at most {MAX_NAME} characters")]
    NameTooLong,
    #[error("written out one by one, the jobs and nodes may take at most {MAX_FILE} MiB")]
    TooLargeExpanded,

    // Jobs.
    #[error("must be at least pods, which is {0}")]
    MaxPodsBelowPods(u32),
    #[error("a job may have at most {MAX_PODS} pods")]
    TooManyPods,
    #[error("a job must have from 1 to {MAX_PODS} pods")]
    TotalPodsOutOfRange,
    #[error("a job may name at most {MAX_FLAVORS} flavors")]
    TooManyFlavors,
    #[error("missing field `resources`")]
    NoResources,
    #[error("the job has groups, so this belongs in each of them")]
    BelongsInGroups,
    #[error("needs repeat, which says how many jobs there are")]
    EveryWithoutRepeat,
    #[error(transparent)]
    ItemLimit(ItemError),

    // Random jobs.
    #[error("min must be at least 1s, and at most max")]
    BadDurationRange,
    #[error("expected 0 < min <= max <= {MAX_OVERESTIMATE}")]
    BadOverestimate,
    #[error("give a weight to at least one size, as in {{1: 70, 8: 30}}")]
    NoWeightedSize,
    #[error("not a number of pods")]
    BadGangSize,

    // Queues and Nodes.
    #[error("is missing")]
    Missing,
    #[error("a queue's name is its path, such as root.team-a, of at most {MAX_QUEUE_DEPTH} levels")]
    BadQueueName,
    #[error("expected Backfill, BestEffort or Strict")]
    UnknownPolicy,
    #[error("must not be negative")]
    NegativeWeight,

    // Logs in the Standard Workload Format.
    #[error("an SWF line has {expected} fields, but this has {found}")]
    SwfFieldCount { expected: usize, found: usize },
    #[error("field {number} ({name}): {text:.40} is {cause}")]
    SwfField {
        number: usize,
        name: &'static str,
        text: String,
        cause: BadNumber,
    },
}

impl Problem {
    pub fn at(self, field: &Cursor) -> InputError {
        InputError::Invalid {
            place: field.place(),
            problem: self,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadNumber {
    #[error("not a number")]
    Unreadable,
    #[error("more than a century")]
    TooLong,
    #[error("not whole")]
    Fraction,
}

#[derive(Debug, thiserror::Error)]
pub enum BadDuration {
    #[error(transparent)]
    Unreadable(#[from] ParseError),
    #[error("a duration may be at most 36500d")]
    TooLong,
}
