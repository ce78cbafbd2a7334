//! How much a few lines may ask for.

use super::Reader;
use crate::app::manifest::{Cursor, MAX_FILE};

const MAX_JOBS: usize = 1_000_000;
const MAX_NODES: usize = 100_000;
const MAX_NAME: usize = 253;
/// The fields of an entry of which each of its jobs or nodes has a copy.
const COPIED: [&str; 9] =
    ["name", "resources", "nodeSelector", "tolerations", "topology", "groups", "allocatable", "labels", "taints"];

impl Reader {
    pub(super) fn check_room_for(&self, jobs: usize) -> Result<(), String> {
        if self.scenario.jobs.len() + jobs > MAX_JOBS {
            return Err(format!("a trace may have at most {MAX_JOBS} jobs"));
        }
        Ok(())
    }

    pub(super) fn check_room_for_nodes(&self, nodes: usize) -> Result<(), String> {
        if self.scenario.nodes.len() + nodes > MAX_NODES {
            return Err(format!("there may be at most {MAX_NODES} nodes"));
        }
        Ok(())
    }

    /// Entries may stand for no more than a file could hold.
    pub(super) fn count_copies(&mut self, entry: &Cursor, copies: usize) -> Result<(), String> {
        if let Some(field) = ["name", "queue"].into_iter().find(|field| entry.text(field).len() > MAX_NAME) {
            return Err(entry.at(field).says(format!("a name may have at most {MAX_NAME} characters")));
        }
        let size: usize = COPIED.iter().filter_map(|field| Some(entry.get(field)?.value().to_string().len())).sum();
        self.copied += size * copies;
        if self.copied > MAX_FILE << 20 {
            return Err(
                entry.says(format!("written out one by one, the jobs and nodes may take at most {MAX_FILE} MiB"))
            );
        }
        Ok(())
    }
}
