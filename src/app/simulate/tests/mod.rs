mod flavors;
mod input;
mod output;
mod properties;
mod replay;
mod saturated;
mod swf;
mod users;

use muster_api::Time;

use super::history::History;
use super::scenario::Scenario;
use super::{InputError, Options, Policy, Reader, Report};

const FOUR_CPUS: &str = "nodes: [{allocatable: {cpu: 4}}]\n";

fn try_scenario(text: &str) -> Result<Scenario, InputError> {
    let mut reader = Reader::new(None);
    reader.read("in.yaml", text)?;
    reader.finish()
}

fn scenario(text: &str) -> Scenario {
    try_scenario(text).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

fn queue(name: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: muster.dev/v1alpha1, kind: Queue, metadata: {{name: {name}}}, spec: {spec}}}\n---\n"
    )
}

fn with_policy(policy: Option<Policy>) -> Options {
    Options {
        policy,
        ..Options::default()
    }
}

struct Replayed {
    scenario: Scenario,
    history: History,
    report: Report,
}

impl Replayed {
    fn new(scenario: Scenario, policy: Option<Policy>) -> Self {
        let history = super::replay(&scenario, with_policy(policy)).unwrap();
        Self {
            report: Report::new(&scenario, &history),
            scenario,
            history,
        }
    }

    /// A job's attempts, as `from-until Ending`.
    fn runs(&self, name: &str) -> String {
        let job_history = &self.history.jobs[self
            .scenario
            .jobs
            .iter()
            .position(|job| job.name == name)
            .unwrap()];
        let at = |time: Time| time - Time::default();
        let runs = job_history
            .runs
            .iter()
            .map(|run| format!("{}-{} {:?}", at(run.from), at(run.until), run.ending));
        Vec::from_iter(runs).join(", ")
    }
}

/// Replays jobs on one node of four CPUs.
fn replay_jobs(queues: &str, jobs: &[&str], policy: Option<Policy>) -> Replayed {
    let jobs = String::from_iter(jobs.iter().map(|job| format!("- {{{job}}}\n")));
    Replayed::new(
        scenario(&format!("{queues}{FOUR_CPUS}jobs:\n{jobs}")),
        policy,
    )
}
