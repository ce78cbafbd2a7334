//! Items that wait for an autoscaler to supply their nodes.
//!
//! Items that become due together wait together. While they wait they are booked but have no `dueAt`, so nothing creates
//! them and their start timeout does not run.

use std::sync::Arc;

use muster_api::{
    Excused, ItemStatus, ProvisioningRequest, ProvisioningStatus, Reason, Span, Time, Why,
    WrapperStatus,
};

use super::input::precedes_nodes;
use super::{Answer, ItemView, StepInput, Verdict};
use crate::item::ValidatedItems;
use crate::view::Pod;

const TIMEOUT: Span = Span::seconds(1800);
const TRIES: u32 = 3;
/// The quota is booked and idle during a pause, so the pause stays short whatever `restart.backoff` says.
const SHORTEST_PAUSE: Span = Span::seconds(1);
const LONGEST_PAUSE: Span = Span::seconds(60);

/// Has the items that became due just now wait for nodes. With no `requests`, their nodes are still to be planned.
pub fn await_nodes(
    record: &mut WrapperStatus,
    validated: &ValidatedItems,
    items: &[usize],
    requests: Vec<ProvisioningRequest>,
    now: Time,
) {
    let mut names = Vec::new();
    for at in items
        .iter()
        .filter(|at| !precedes_nodes(&validated.items[**at]))
    {
        let status = &mut record.items[*at];
        (status.due_at, status.reason) = (None, Reason::Provisioning);
        names.push(status.name.clone());
    }
    record.provisioning.push(ProvisioningStatus {
        items: names,
        since: now,
        requests,
        ..ProvisioningStatus::default()
    });
}

enum Progress {
    Waits(String),
    HasNodes,
    GivesUp(String),
}

/// Steps every wait for nodes. Returns why the attempt must end.
pub fn advance(input: &StepInput, record: &mut WrapperStatus) -> Option<Why> {
    let (now, was_waiting) = (input.clock.now, input.awaits_first_nodes(record));
    let mut failure = None;
    for at in 0..record.provisioning.len() {
        if !record.provisioning[at].is_waiting() {
            failure = failure.or(lost_capacity(input, record, &record.provisioning[at]));
            continue;
        }
        let wait = &mut record.provisioning[at];
        let progress = step(input, at, wait);
        let is_own = |status: &&mut ItemStatus| wait.items.contains(&status.name);
        for status in record.items.iter_mut().filter(is_own) {
            (status.due_at, status.reason, status.message) = match &progress {
                _ if status.state.is_over() => continue,
                Progress::HasNodes => (Some(now), Reason::Creating, String::new()),
                Progress::Waits(words) | Progress::GivesUp(words) => {
                    (None, Reason::Provisioning, words.clone())
                }
            };
        }
        match progress {
            Progress::Waits(_) => {}
            Progress::HasNodes => wait.provisioned_at = Some(now),
            Progress::GivesUp(words) => failure = Some(words),
        }
    }
    if was_waiting && !input.awaits_first_nodes(record) {
        excuse_wait(record, now);
    }
    failure.map(|words| Why::new(Reason::ProvisioningFailed, words))
}

fn step(input: &StepInput, at: usize, wait: &mut ProvisioningStatus) -> Progress {
    let timeout = input.timeouts.provisioning.or(Some(TIMEOUT));
    let progress = if wait.is_unplanned() {
        plan(input, at, wait)
    } else {
        take_answers(input, wait)
    };
    match progress {
        Progress::Waits(words)
            if let Some(limit) = input
                .clock
                .expired_excluding_downtime(Some(wait.since), timeout) =>
        {
            Progress::GivesUp(format!("it got no nodes within {limit}: {words}"))
        }
        progress => progress,
    }
}

fn pausing(wait: &ProvisioningStatus) -> Progress {
    Progress::Waits(format!(
        "Muster will ask for nodes again, after try {} of {TRIES}: {}",
        wait.failures, wait.last_failure
    ))
}

fn plan(input: &StepInput, at: usize, wait: &mut ProvisioningStatus) -> Progress {
    if wait.retry_at.is_some_and(|at| !input.clock.passed(at)) {
        return pausing(wait);
    }
    match (input.observed.provisioning.plans.get(&at), &input.verdict) {
        (Some(requests), _) => {
            (wait.requests, wait.retry_at) = (requests.clone(), None);
            take_answers(input, wait)
        }
        (None, Verdict::Wait(why)) => Progress::Waits(why.message.clone()),
        (None, _) => Progress::Waits("Muster is planning its nodes".into()),
    }
}

fn take_answers(input: &StepInput, wait: &mut ProvisioningStatus) -> Progress {
    let mut progress = Progress::HasNodes;
    for request in &wait.requests {
        let name = &request.name;
        let words = match input.observed.provisioning.answers.get(name) {
            Some(Answer::Provisioned) => continue,
            Some(Answer::Failed(words) | Answer::Expired(words) | Answer::Revoked(words)) => {
                return fail_try(input, wait, format!("ProvisioningRequest {name} {words}"));
            }
            Some(Answer::Waiting(words)) => words,
            None => "it is being created",
        };
        let pods: u32 = request.pod_sets.iter().map(|set| set.count).sum();
        let noun = if pods == 1 { "pod" } else { "pods" };
        progress = Progress::Waits(format!(
            "ProvisioningRequest {name} asks for nodes for {pods} {noun}: {words}"
        ));
    }
    progress
}

/// Gives up all requests of a try, so that none keeps nodes for a part of the gang.
fn fail_try(input: &StepInput, wait: &mut ProvisioningStatus, words: String) -> Progress {
    let pause = input.spec.restart.backoff.pause(wait.failures);
    (wait.failures, wait.last_failure) = (wait.failures.saturating_add(1), words);
    if wait.failures >= TRIES {
        let words = &wait.last_failure;
        return Progress::GivesUp(format!("it got no nodes in {TRIES} tries: {words}"));
    }
    wait.requests.clear();
    wait.retry_at = Some(input.clock.now + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    pausing(wait)
}

/// Why items that have been created cannot count on their nodes any more. An autoscaler adds no node for a pod that
/// names a request, so a pod that is still without one when the booking ends would never start.
fn lost_capacity(
    input: &StepInput,
    record: &WrapperStatus,
    wait: &ProvisioningStatus,
) -> Option<String> {
    wait.requests.iter().find_map(|request| {
        let mut items = input.items(record).filter(|(item, _, status)| {
            !status.state.is_over() && request.pod_sets.iter().any(|set| set.item == item.name)
        });
        let lacks_nodes = |(_, seen, status): ItemView| {
            let has_none = |pod: &Arc<Pod>| pod.is_unschedulable() || pod.is_gated();
            status.started_at.is_none() && seen.pods.iter().any(has_none)
        };
        let name = &request.name;
        match input.observed.provisioning.answers.get(name)? {
            Answer::Revoked(words) if items.next().is_some() => {
                Some(format!("ProvisioningRequest {name} {words}"))
            }
            Answer::Expired(words) | Answer::Failed(words) if items.any(lacks_nodes) => Some(
                format!("some of its pods have no node, and ProvisioningRequest {name} {words}"),
            ),
            _ => None,
        }
    })
}

/// Keeps the wait for the first nodes out of the run timeout, since nothing has run yet.
fn excuse_wait(record: &mut WrapperStatus, now: Time) {
    let before = record.excused.unwrap_or_default();
    let since = before.until.max(record.admitted_at.unwrap_or(now));
    record.excused = Some(Excused {
        time: (now + before.time) - since,
        until: now,
    });
}
