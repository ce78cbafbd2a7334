//! Applications that the Apache operator has left.

use std::sync::Arc;

use muster_api::{Reason, Span, Time, WrapperSpec, WrapperStatus};
use muster_workload::lifecycle::retry_after;
use muster_workload::view::Pod;
use serde::Deserialize;
use serde_json::{Value, json};

use super::driver::{self, Driver};
use super::inherited::{InheritedState, LiveRead, Migration, Next, Progress};
use super::json::{map, time};
use crate::apache::journal::{AttemptInfo, Transition};
use crate::apache::state::{Stage, Summary, stage, summary};
use crate::apache::status::attempt_info;
use crate::apache::tolerations::{FAILURE_RULE, SCHEDULING_RULE};
use crate::apache::wire::Tolerations;
use crate::read::text;

/// How the message of a DriverEvicted starts that is Muster's doing, and so uses up no restart.
const STOPPED: &str = "Muster has stopped it";

pub struct Operator;

fn history(status: &Value) -> impl Iterator<Item = (u64, &Value)> {
    let entries = status["stateTransitionHistory"]
        .as_object()
        .into_iter()
        .flatten();
    entries.filter_map(|(number, entry)| Some((number.parse().ok()?, entry)))
}

/// The entry that ended the latest attempt.
fn outcome(status: &Value) -> &Value {
    let ends = history(status)
        .filter(|(_, entry)| summary(entry).is_some_and(|state| state.stage() == Stage::Stopping));
    ends.max_by_key(|(number, _)| *number)
        .map_or(&status["currentState"], |(_, entry)| entry)
}

pub(super) fn with_state(status: &Value, state: Summary, message: &str, now: Time) -> Value {
    let number = history(status)
        .map(|(number, _)| number.saturating_add(1))
        .max()
        .unwrap_or(0);
    let (mut status, entry) = (status.clone(), json!(Transition::new(state, now, message)));
    map(&mut map(&mut status)["stateTransitionHistory"])[number.to_string()] = entry.clone();
    status["currentState"] = entry;
    status
}

fn entered(status: &Value, state: Summary, message: &str, remains: &InheritedState) -> Next {
    Next::Status(with_state(status, state, message, remains.clock.now))
}

fn rules(object: &Value) -> WrapperSpec {
    Tolerations::deserialize(&object["spec"]["applicationTolerations"])
        .unwrap_or_default()
        .wrapper()
}

/// The pause before the next attempt and that attempt's counters, if the restart policy allows one.
fn next_attempt(object: &Value) -> Option<(Span, AttemptInfo)> {
    let (status, restart) = (&object["status"], rules(object).restart);
    let end = &status["currentState"];
    let reason = match summary(end)? {
        Summary::Succeeded => Reason::Completed,
        Summary::SchedulingFailure => Reason::ItemRefused,
        Summary::DriverEvicted if text(&end["message"]).starts_with(STOPPED) => Reason::Preempted,
        Summary::DriverEvicted => Reason::Disrupted,
        Summary::DriverStartTimedOut
        | Summary::DriverReadyTimedOut
        | Summary::ExecutorsStartTimedOut => Reason::StartTimeout,
        _ => Reason::ItemFailed,
    };
    let mut record = WrapperStatus::default();
    Operator.carry_over(status, &mut record);
    let starts =
        history(status).filter(|(_, entry)| summary(entry) == Some(Summary::DriverRequested));
    let start = starts
        .filter_map(|(_, entry)| time(&entry["lastTransitionTime"]))
        .max();
    let lasted = start
        .zip(time(&end["lastTransitionTime"]))
        .map(|(start, end)| end - start);
    if restart
        .reset_after
        .zip(lasted)
        .is_some_and(|(long, lasted)| lasted >= long)
    {
        (record.retries, record.retries_by_rule) = (0, Vec::new());
    }
    let pause = retry_after(&restart, &mut record, reason)?;
    Some((
        pause,
        attempt_info(&record, record.attempt.saturating_add(1)),
    ))
}

fn restart(status: &Value, (pause, info): (Span, AttemptInfo), remains: &InheritedState) -> Next {
    if time(&status["currentState"]["lastTransitionTime"])
        .is_some_and(|ended| !remains.clock.passed(ended + pause))
    {
        return Next::Wait;
    }
    if let Some(next) = driver::removal(remains) {
        return next;
    }
    let mut next = with_state(status, Summary::ScheduledToRestart, "", remains.clock.now);
    if status["currentAttemptSummary"].is_object() {
        next["previousAttemptSummary"] = status["currentAttemptSummary"].clone();
    }
    next["currentAttemptSummary"] = json!({"attemptInfo": info});
    Next::Status(next)
}

/// When the objects that it has retained are to go, unless the whole application goes before that.
fn release_time(object: &Value) -> Option<Time> {
    let rules = rules(object);
    let goes_first = |duration: &Span| {
        rules
            .ttl_seconds_after_finished
            .is_none_or(|ttl| *duration < Span::seconds(ttl))
    };
    Some(
        time(&outcome(&object["status"])["lastTransitionTime"])?
            + rules.retain.duration.filter(goes_first)?,
    )
}

/// Retains or releases the objects of a finished application. The driver pod owns the others, so only it is deleted.
fn close(object: &Value, remains: &InheritedState) -> Next {
    let (status, end) = (&object["status"], outcome(&object["status"]));
    let is_retained = match text(&object["spec"]["applicationTolerations"]["resourceRetainPolicy"])
    {
        "Always" => true,
        "OnFailure" => summary(end) != Some(Summary::Succeeded),
        _ => false,
    };
    let is_retained =
        is_retained && !release_time(object).is_some_and(|at| remains.clock.passed(at));
    let message = format!(
        "it ended as {}: {}",
        text(&end["currentStateSummary"]),
        text(&end["message"])
    );
    match remains.parts.first() {
        Some((_, LiveRead::Present(_))) if is_retained && stage(status) == Stage::Retained => {
            Next::Wait
        }
        Some((_, LiveRead::Present(_))) if is_retained => entered(
            status,
            Summary::TerminatedWithoutReleaseResources,
            &message,
            remains,
        ),
        Some((_, LiveRead::Present(_))) => Next::DeleteParts,
        _ => entered(status, Summary::ResourceReleased, &message, remains),
    }
}

impl Migration for Operator {
    fn pod_label(&self) -> &'static str {
        "spark.operator/spark-app-name"
    }

    fn finalizers(&self) -> &'static [&'static str] {
        &["sparkapplications.spark.apache.org/finalizer"]
    }

    fn progress(&self, object: &Value, pods: &[Arc<Pod>]) -> Progress {
        let (status, end) = (&object["status"], outcome(&object["status"]));
        match stage(status) {
            Stage::Retained if release_time(object).is_some() => {
                Progress::Running(driver::parts(pods))
            }
            Stage::Retained | Stage::Released => Progress::Ended {
                succeeded: summary(end) == Some(Summary::Succeeded),
                at: time(&end["lastTransitionTime"]),
            },
            Stage::Waiting if !driver::is_submitted(object, pods) => {
                match summary(&status["currentState"]) {
                    Some(Summary::ScheduledToRestart) => Progress::Waiting(driver::parts(pods)),
                    _ => Progress::New,
                }
            }
            _ => Progress::Running(driver::parts(pods)),
        }
    }

    fn follow(&self, object: &Value, remains: &InheritedState) -> Next {
        let (status, conf) = (&object["status"], &object["spec"]["sparkConf"]);
        let container = conf["spark.kubernetes.driver.podTemplateContainerName"]
            .as_str()
            .unwrap_or(driver::CONTAINER);
        match stage(status) {
            Stage::Stopping if let Some(next) = next_attempt(object) => {
                return restart(status, next, remains);
            }
            Stage::Stopping | Stage::Retained => return close(object, remains),
            _ => {}
        }
        let Some(driver) = driver::state(remains, container) else {
            return Next::ListDrivers;
        };
        match driver {
            Driver::Succeeded => entered(
                status,
                Summary::Succeeded,
                "the driver has succeeded",
                remains,
            ),
            Driver::Failed(message) => entered(status, Summary::Failed, &message, remains),
            _ if stage(status) == Stage::Waiting => {
                entered(status, Summary::DriverRequested, "", remains)
            }
            Driver::Running if stage(status) < Stage::Started => {
                entered(status, Summary::DriverStarted, "", remains)
            }
            Driver::Running | Driver::Pending => Next::Wait,
        }
    }

    fn stopped(&self, object: &Value, why: &str, now: Time) -> Option<Value> {
        let (status, message) = (&object["status"], format!("{STOPPED}: {why}"));
        (stage(status) < Stage::Stopping)
            .then(|| with_state(status, Summary::DriverEvicted, &message, now))
    }

    /// The attempts' numbers go on, since they are in the application id, which names its event log.
    fn carry_over(&self, status: &Value, record: &mut WrapperStatus) {
        let info = AttemptInfo::deserialize(&status["currentAttemptSummary"]["attemptInfo"])
            .unwrap_or_default();
        // Early versions of the operator count restarts by the id alone.
        let has_counter = status["currentAttemptSummary"]["attemptInfo"]["restartCounter"].is_u64();
        let retries = if has_counter {
            info.restart_counter
        } else {
            info.id
        };
        if info.id > 0 {
            (record.attempt, record.retries, record.retries_by_rule) =
                (info.id, retries, vec![0; 2]);
            record.retries_by_rule[FAILURE_RULE] = info.failure_restart_counter;
            record.retries_by_rule[SCHEDULING_RULE] = info.scheduling_failure_restart_counter;
        }
    }
}
