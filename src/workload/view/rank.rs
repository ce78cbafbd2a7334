//! A pod's index among the pods of its task group, as controllers label it.

use super::meta::Meta;

const INDEX_LABELS: [&str; 3] = [
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "apps.kubernetes.io/pod-index",
];

/// The pods of one JobSet entry come in several Jobs, and each Job counts its pods from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rank {
    pub index: u32,
    pub job: u32,
    pub jobs: u32,
}

impl Rank {
    pub fn of(meta: &Meta) -> Option<Self> {
        let number = |key: &str| meta.label_or_annotation(key)?.parse::<u32>().ok();
        let in_leader_worker_set = || {
            let of = |key| number(&format!("leaderworkerset.sigs.k8s.io/{key}"));
            // The leaders have the worker index 0, and are a task group of their own.
            match (of("group-index")?, of("worker-index")?.checked_sub(1)) {
                (group, None) => Some(group),
                (group, Some(worker)) => group
                    .checked_mul(of("size")?.checked_sub(1)?)?
                    .checked_add(worker),
            }
        };
        let index = INDEX_LABELS.into_iter().find_map(number)?;
        Some(Self {
            index: in_leader_worker_set().unwrap_or(index),
            job: number("jobset.sigs.k8s.io/job-index").unwrap_or(0),
            jobs: number("jobset.sigs.k8s.io/replicatedjob-replicas").unwrap_or(1),
        })
    }

    /// The pod's place in a group of so many pods. An Indexed Job with more completions than that starts over at 0.
    pub fn place_among(self, pods: usize) -> usize {
        let in_one_job = (pods / self.jobs.max(1) as usize).max(1);
        (self.job as usize * in_one_job + self.index as usize % in_one_job) % pods.max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::raw;

    #[test]
    fn the_jobs_of_a_job_set_and_the_groups_of_a_leader_worker_set_follow_one_another() {
        let place = |labels: &str| {
            let meta = raw(&format!("{{metadata: {{labels: {{{labels}}}}}}}")).meta;
            Rank::of(&meta).map(|rank| rank.place_among(12))
        };
        let (index, set, lws) = (
            INDEX_LABELS[0],
            "jobset.sigs.k8s.io",
            "leaderworkerset.sigs.k8s.io",
        );
        assert_eq!(place("a: b"), None);
        assert_eq!(place(&format!("{index}: '14'")), Some(2));
        assert_eq!(
            place(&format!(
                "{index}: '1', {set}/job-index: '2', {set}/replicatedjob-replicas: '3'"
            )),
            Some(9)
        );
        let worker = format!(
            "{}: '2', {lws}/group-index: '1', {lws}/worker-index: '2', {lws}/size: '5'",
            INDEX_LABELS[2]
        );
        assert_eq!(place(&worker), Some(5));
    }
}
