//! Limits on the size of a trace. With `repeat` or `count`, a few lines could otherwise use up all memory.

use super::Reader;
use super::error::{InputError, MAX_JOBS, MAX_NAME, MAX_NODES, Problem};
use crate::app::manifest::{Cursor, MAX_FILE};

/// The fields of an entry of which each of its jobs or nodes has a copy.
const COPIED: [&str; 9] = [
    "name",
    "resources",
    "nodeSelector",
    "tolerations",
    "topology",
    "groups",
    "allocatable",
    "labels",
    "taints",
];

impl Reader {
    pub(super) fn check_job_limit(&self, jobs: usize) -> Result<(), Problem> {
        if self.scenario.jobs.len() + jobs > MAX_JOBS {
            return Err(Problem::TooManyJobs);
        }
        Ok(())
    }

    pub(super) fn check_node_limit(&self, nodes: usize) -> Result<(), Problem> {
        if self.scenario.nodes.len() + nodes > MAX_NODES {
            return Err(Problem::TooManyNodes);
        }
        Ok(())
    }

    /// Counts the copies that an entry expands to. All of them together may be no larger than the largest file.
    pub(super) fn add_expanded_size(
        &mut self,
        entry: &Cursor,
        copies: usize,
    ) -> Result<(), InputError> {
        if let Some(field) = ["name", "queue"]
            .into_iter()
            .find(|field| entry.text(field).len() > MAX_NAME)
        {
            return Err(Problem::NameTooLong.at(&entry.at(field)));
        }
        let size: usize = COPIED
            .iter()
            .filter_map(|field| Some(entry.get(field)?.value().to_string().len()))
            .sum();
        self.expanded_bytes += size * copies;
        if self.expanded_bytes > MAX_FILE << 20 {
            return Err(Problem::TooLargeExpanded.at(entry));
        }
        Ok(())
    }
}
