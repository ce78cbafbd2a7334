//! Reads files into a scenario. Every error names its file, line and field, and what has no effect gets a warning.

mod error;
mod jobs;
mod limits;
mod manifests;
mod nodes;
mod random;
mod swf;

use std::collections::BTreeMap;

pub use error::InputError;
use error::{IgnoredInput, Problem};
use muster_api::{QueueStatus, Time};
pub use swf::{QueueColumn, SwfOptions};

use super::scenario::Scenario;
use crate::app::manifest;
use crate::app::manifest::Cursor;

#[derive(Default)]
pub struct Reader {
    scenario: Scenario,
    /// Replaces the seeds of `random` entries.
    seed: Option<u64>,
    /// How many `random` entries have been read.
    random_entries: u64,
    /// The size that the entries so far would have if each job and node were written out.
    expanded_bytes: usize,
    /// The last number that was given to a node, by the start of its name.
    last_node_numbers: BTreeMap<String, u32>,
    /// Warnings that could come once for each of many objects: how often, and where first.
    repeated: BTreeMap<String, (usize, String)>,
}

impl Reader {
    pub fn new(seed: Option<u64>) -> Self {
        Self {
            seed,
            ..Self::default()
        }
    }

    /// Reads YAML or JSON with any mixture of manifests and trace documents.
    pub fn read(&mut self, file: &str, text: &str) -> Result<(), InputError> {
        for tree in manifest::parse(file, text)? {
            let document = Cursor::root(file, &tree);
            match document.get("kind").or(document.get("apiVersion")) {
                Some(_) => {
                    self.scenario
                        .warnings
                        .extend(manifest::overridden(&document));
                    manifest::objects(&document)?
                        .iter()
                        .try_for_each(|object| self.read_manifest(object))?;
                }
                None => self.read_trace(&document)?,
            }
        }
        Ok(())
    }

    fn read_trace(&mut self, document: &Cursor) -> Result<(), InputError> {
        if let Some((field, line)) = document.repeats().first() {
            return Err(Problem::RepeatedField(*line).at(field));
        }
        for (name, list) in document
            .fields()
            .ok_or_else(|| Problem::NotATrace.at(document))?
        {
            let read = match name {
                "nodes" => Self::read_nodes,
                "jobs" => Self::read_job,
                "random" => Self::read_random,
                // A place to define anchors.
                _ if name.starts_with("x-") => continue,
                _ => return Err(Problem::UnknownList.at(&list)),
            };
            list.elements()?
                .iter()
                .try_for_each(|entry| read(self, entry))?;
        }
        Ok(())
    }

    fn warn_once(&mut self, place: String, message: impl Into<String>) {
        self.repeated.entry(message.into()).or_insert((0, place)).0 += 1;
    }

    pub fn finish(self) -> Result<Scenario, InputError> {
        let Self {
            mut scenario,
            repeated,
            ..
        } = self;
        for (message, (count, place)) in repeated {
            let more = if count > 1 {
                format!(" ({count} times in all)")
            } else {
                String::new()
            };
            scenario.warnings.push(format!("{place}: {message}{more}"));
        }
        let ignored = |Scenario {
                           skipped, warnings, ..
                       }| IgnoredInput { skipped, warnings };
        if scenario.nodes.is_empty()
            && scenario
                .queues
                .values()
                .all(|spec| spec.elastic_pools.is_empty())
        {
            return Err(InputError::NoNodes(ignored(scenario)));
        }
        if scenario.jobs.is_empty() {
            return Err(InputError::NoJobs(ignored(scenario)));
        }
        if self.seed.is_some() && self.random_entries == 0 {
            scenario
                .warnings
                .push("--seed is ignored: the trace has no random entry".into());
        }
        let queues = scenario.dispatcher(None).queues().clone();
        for name in scenario.queues.keys() {
            let status = queues.status(name, &QueueStatus::default(), 0, Time::default());
            scenario.warnings.extend(
                status
                    .warnings
                    .iter()
                    .map(|warning| format!("queue {name}: {warning}")),
            );
        }
        Ok(scenario)
    }
}
