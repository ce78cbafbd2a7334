//! A batch Job.

use serde_json::Value;

use crate::item::ends::EndRules;
use crate::item::inferred::{group, number};
use crate::item::kind::ItemKind;
use crate::item::naming::{NameRules, index_length, room_before};
use crate::item::{InferredGroup, ItemError, Path};

pub struct Job;

impl ItemKind for Job {
    fn names(&self) -> (&'static str, &'static str) {
        ("batch", "Job")
    }

    fn groups(&self, name: &str, object: &Value) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        let labels = ["job-name", "batch.kubernetes.io/job-name"]
            .map(|key| (key.to_owned(), name.to_owned()))
            .into();
        let group = group(
            "main",
            Path::keys("spec.template"),
            pods_at_once(object, &Path::keys("spec"))?,
        );
        Ok(Some(vec![InferredGroup {
            labels,
            capacity: group.count.min(job_progress(object).remaining),
            ..group
        }]))
    }

    fn end_rules(&self) -> Option<EndRules> {
        Some(EndRules::by_conditions("Complete"))
    }

    fn name_rules(&self, spec: &Value, _namespace: &str) -> NameRules {
        // The pods of an Indexed Job have the host name `NAME-INDEX`.
        if spec["completionMode"] == "Indexed" {
            NameRules::host(room_before(index_length(&spec["completions"])))
        } else {
            NameRules::USUAL
        }
    }

    fn size_field(&self) -> Option<&'static str> {
        Some("parallelism")
    }
}

/// How many pods the Job spec at `job` runs at once.
pub(super) fn pods_at_once(object: &Value, job: &Path) -> Result<u32, ItemError> {
    let parallelism = number(object, &job.then("parallelism"))?.unwrap_or(1);
    Ok(parallelism.min(number(object, &job.then("completions"))?.unwrap_or(u32::MAX)))
}

/// How far a Job has come, by its status, which still counts pods that have been deleted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JobProgress {
    pub succeeded: u32,
    /// How many more pods can still succeed.
    pub remaining: u32,
}

fn count(value: &Value) -> Option<u32> {
    value
        .as_u64()
        .map(|number| number.try_into().unwrap_or(u32::MAX))
}

/// Counts the indexes below `limit` in a list such as `1,3-5`. Higher ones stay listed for a moment after a scale-down.
fn count_indexes(list: &Value, limit: u32) -> Option<u32> {
    let in_range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
        Some(last.saturating_add(1).min(limit).saturating_sub(first))
    };
    Some(
        list.as_str()?
            .split(',')
            .filter_map(in_range)
            .fold(0, u32::saturating_add),
    )
}

pub fn job_progress(job: &Value) -> JobProgress {
    let (spec, status) = (&job["spec"], &job["status"]);
    let succeeded = count(&status["succeeded"]).unwrap_or(0);
    let remaining = match count(&spec["completions"]) {
        Some(needed) => needed
            .saturating_sub(count_indexes(&status["completedIndexes"], needed).unwrap_or(succeeded))
            .saturating_sub(count_indexes(&status["failedIndexes"], needed).unwrap_or(0)),
        // Without completions, a Job makes no more pods once one has succeeded.
        None => match count(&status["active"]).filter(|_| succeeded > 0) {
            Some(active) => active,
            None => count(&spec["parallelism"])
                .unwrap_or(1)
                .saturating_sub(succeeded),
        },
    };
    JobProgress {
        succeeded,
        remaining,
    }
}
