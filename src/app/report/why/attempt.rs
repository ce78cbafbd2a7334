//! What went wrong in an attempt, or holds it up, down through items that are themselves wrappers.

use std::collections::BTreeMap;

use muster_api::{ItemState, PastAttempt, PodFailure, Reason, State, Time, WrapperStatus};
use muster_dialects::spark::{DRIVER_ITEM, EXECUTORS_ITEM};
use muster_workload::view::{Phase, Pod, Raw};
use serde::Serialize;
use serde_json::Value;

use crate::app::report::Work;
use crate::app::report::text::when;

const LISTED: usize = 5;
const GATED: &str = "Gated";
const NEXT_ATTEMPT: &str = "the next attempt";
/// The reasons that a failed pod explains. With any other, such as a run timeout, failed pods are only a result.
const BY_A_POD: [Reason; 4] = [
    Reason::ItemFailed,
    Reason::Disrupted,
    Reason::NodeFailure,
    Reason::BelowMinAvailable,
];

/// The inner wrappers and the pods of one piece of work.
#[derive(Default)]
pub struct Descendants {
    /// Its items that are wrappers.
    pub inner: Vec<Work>,
    /// The pods of the work and of its inner wrappers.
    pub pods: Vec<Raw>,
    pub unseen: Vec<String>,
}

/// A pod that failed.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedPod {
    /// Such as `train`, or `etl/driver` within an item that is a wrapper.
    pub item: String,
    pub pod: String,
    pub at: Time,
    /// The pod is gone, and only the record tells of it.
    pub gone: bool,
    pub container: Option<String>,
    pub exit_code: Option<i32>,
    pub reason: String,
    /// The container's termination message, or the cluster's words.
    pub message: String,
    /// For the first cause: its container's log from the last exception on, or else the log's end.
    pub log: Vec<String>,
    pub log_command: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Holdup {
    /// Such as `item train`, or `3 pods of train, such as train-x7k2p`.
    pub what: String,
    pub reason: String,
    pub message: String,
}

impl Holdup {
    /// Its message then says everything by itself.
    pub fn is_of_next_attempt(&self) -> bool {
        self.what == NEXT_ATTEMPT
    }
}

#[derive(Debug, Serialize)]
pub struct EarlierAttempt {
    /// Set if it is an attempt of an item that is a wrapper.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item: Option<String>,
    #[serde(flatten)]
    pub attempt: PastAttempt,
}

pub fn earlier(
    item: Option<String>,
    record: &WrapperStatus,
) -> impl Iterator<Item = EarlierAttempt> {
    record.history.iter().map(move |attempt| EarlierAttempt {
        item: item.clone(),
        attempt: attempt.clone(),
    })
}

/// The container that failed first, and its termination message.
fn failed_container(pod: &Raw) -> Option<(String, String)> {
    let status = pod.read::<Value>().ok()?["status"].take();
    let all = ["initContainerStatuses", "containerStatuses"]
        .into_iter()
        .filter_map(|list| status[list].as_array());
    let ends = all
        .flatten()
        .map(|container| (container, &container["state"]["terminated"]));
    let failed = ends.filter(|(_, end)| end["exitCode"].as_i64().is_some_and(|code| code != 0));
    let (container, end) = failed.min_by_key(|(_, end)| end["finishedAt"].as_str())?;
    Some((
        container["name"].as_str()?.to_owned(),
        end["message"].as_str().unwrap_or_default().to_owned(),
    ))
}

/// The work or one of its inner wrappers, with the pods of its latest attempt.
struct Member<'a> {
    /// The prefix for its items' names, such as `etl/`.
    prefix: String,
    is_plain: bool,
    record: &'a WrapperStatus,
    pods: Vec<(&'a Raw, Pod)>,
}

impl Member<'_> {
    fn cause(&self, item: &str, failure: &PodFailure) -> FailedPod {
        let found = self.pods.iter().find(|(_, pod)| pod.name == failure.pod);
        let (container, told) = found.and_then(|(raw, _)| failed_container(raw)).unzip();
        let loss = found.and_then(|(_, pod)| Some(pod.loss.as_ref()?.message.clone()));
        let trouble = found
            .filter(|_| container.is_none())
            .and_then(|(_, pod)| Some(pod.trouble.clone()?.1));
        let command = |((raw, _), container): (&(&Raw, Pod), &String)| {
            format!(
                "kubectl logs -n {} {} -c {container}",
                raw.meta.namespace, raw.meta.name
            )
        };
        FailedPod {
            item: format!("{}{item}", self.prefix),
            pod: failure.pod.clone(),
            at: failure.at,
            gone: found.is_none(),
            exit_code: failure.exit_code,
            reason: failure.reason.clone(),
            message: loss.or(trouble).or(told).unwrap_or_default(),
            log: Vec::new(),
            log_command: found.zip(container.as_ref()).map(command),
            container,
        }
    }

    /// Leaves out the failed pods of items that still completed, since they did not cause the failure.
    fn failures(&self) -> impl Iterator<Item = FailedPod> {
        self.record
            .items
            .iter()
            .filter(|item| item.state != ItemState::Complete)
            .flat_map(|item| {
                let own = self
                    .pods
                    .iter()
                    .filter(|(_, pod)| pod.is_of(self.record.attempt, &item.name));
                let all = own
                    .filter_map(|(_, pod)| pod.failure.as_ref())
                    .chain(&item.last_failures);
                let distinct = BTreeMap::from_iter(all.map(|failure| (&failure.pod, failure)));
                distinct
                    .into_values()
                    .map(|failure| self.cause(&item.name, failure))
            })
    }

    fn holdups(&self) -> impl Iterator<Item = Holdup> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (_, pod) in self.pods.iter().filter(|(_, pod)| pod.is_live()) {
            let gate = || {
                (
                    GATED.to_owned(),
                    "Muster lets a pod start once its queue and the nodes have room".to_owned(),
                )
            };
            if let Some(((reason, message), member)) = pod
                .is_gated()
                .then(gate)
                .or(pod.trouble.clone())
                .zip(pod.member.as_ref())
            {
                alike
                    .entry((&member.item, reason))
                    .or_default()
                    .push((&pod.name, message));
            }
        }
        let troubled = Vec::from_iter(
            alike
                .keys()
                .filter(|(_, reason)| reason != GATED)
                .map(|(item, _)| item.as_str()),
        );
        let of_pods = alike.into_iter().filter_map(|((item, reason), pods)| {
            let (count, (name, message)) = (pods.len(), pods.into_iter().min()?);
            let what = match count {
                1 => format!("pod {name} of {}{item}", self.prefix),
                _ => format!("{count} pods of {}{item}, such as {name}", self.prefix),
            };
            Some(Holdup {
                what,
                reason,
                message,
            })
        });
        let unstarted = self.record.items.iter().filter(|item| {
            // The gated pods of plain work are not among the members.
            matches!(item.state, ItemState::Pending | ItemState::Starting)
                || (self.is_plain && item.reason == Reason::PodsGated)
        });
        let of_items = unstarted
            .filter(|item| !item.message.is_empty())
            // The message of such an item only quotes one of its pods.
            .filter(move |item| !troubled.contains(&item.name.as_str()))
            .map(|item| Holdup {
                what: format!("item {}{}", self.prefix, item.name),
                reason: item.reason.to_string(),
                message: item.message.clone(),
            });
        of_pods.chain(of_items)
    }
}

impl Descendants {
    fn members<'a>(&'a self, work: &'a Work) -> impl Iterator<Item = Member<'a>> {
        let attempt = work.record.as_ref().map(|record| record.attempt);
        let inner = self.inner.iter().filter_map(move |inner| {
            let member = inner
                .object
                .meta
                .membership()
                .filter(|member| Some(member.attempt) == attempt)?;
            let item = work.record.as_ref()?.item(&member.item)?;
            (item.state != ItemState::Complete).then(|| (format!("{}/", item.name), inner))
        });
        [(String::new(), work)]
            .into_iter()
            .chain(inner)
            .filter_map(|(prefix, work)| {
                let record = work.record.as_ref()?;
                let is_own = |raw: &&Raw| {
                    raw.meta.membership().is_some_and(|of| {
                        of.wrapper == work.object.meta.uid && of.attempt == record.attempt
                    })
                };
                let pods = self
                    .pods
                    .iter()
                    .filter(is_own)
                    .filter_map(|raw| Some((raw, Pod::read(raw, None).ok()?)));
                Some(Member {
                    prefix,
                    is_plain: work.plain.is_some(),
                    record,
                    pods: pods.collect(),
                })
            })
    }

    /// The running Spark drivers that have made no executor, though they should have some.
    pub fn drivers_without_executors<'a>(&'a self, work: &'a Work) -> Vec<&'a Raw> {
        let driver = |member: Member<'a>| {
            let record = member.record;
            let is_due = record.state.is_active()
                && record
                    .item(EXECUTORS_ITEM)
                    .is_some_and(|item| !item.state.is_over());
            let of = |item| {
                member
                    .pods
                    .iter()
                    .find(|(_, pod)| pod.is_live() && pod.is_of(record.attempt, item))
            };
            let (raw, pod) = of(DRIVER_ITEM).filter(|_| is_due && of(EXECUTORS_ITEM).is_none())?;
            (pod.phase == Phase::Running).then_some(*raw)
        };
        self.members(work).filter_map(driver).collect()
    }

    /// The pods that the deletion of the work waits for.
    pub(super) fn remaining(&self) -> Option<Holdup> {
        let first = &self.pods.first()?.meta;
        let what = match self.pods.len() {
            1 => format!("pod {}", first.name),
            count => format!("{count} pods, such as {}", first.name),
        };
        let message = match first.finalizers.join(", ").as_str() {
            "" => "it has yet to stop".into(),
            finalizers => format!("it has yet to go, and has the finalizers {finalizers}"),
        };
        Some(Holdup {
            what,
            reason: "Deleting".into(),
            message,
        })
    }

    /// The failed pods, earliest first. While the attempt goes on, they show that an item is retrying.
    pub(super) fn failures(&self, work: &Work) -> Vec<FailedPod> {
        let is_relevant =
            |record: &WrapperStatus| record.state.is_active() || BY_A_POD.contains(&record.reason);
        if !work.record.as_ref().is_some_and(is_relevant) {
            return Vec::new();
        }
        let members = Vec::from_iter(self.members(work));
        let mut all = Vec::from_iter(members.iter().flat_map(Member::failures));
        // The outer record lists an inner wrapper's failed pods too, with less detail.
        let inner = Vec::from_iter(
            all.iter()
                .filter(|cause| cause.item.contains('/'))
                .map(|cause| cause.pod.clone()),
        );
        all.retain(|cause| cause.item.contains('/') || !inner.contains(&cause.pod));
        all.sort_by_key(|cause| (cause.at, cause.gone));
        all.truncate(LISTED);
        all
    }

    pub(super) fn holdups(&self, work: &Work, now: Time) -> Vec<Holdup> {
        let Some(record) = &work.record else {
            return Vec::new();
        };
        let next = |message| Holdup {
            what: NEXT_ATTEMPT.into(),
            reason: "Requeuing".into(),
            message,
        };
        match record.state {
            State::Requeuing => {
                let pause = record.retry_at.filter(|at| *at > now);
                let pause = pause.map(|at| {
                    format!(
                        "the pause before the next attempt, which ends {}",
                        when(at, now)
                    )
                });
                let left = self
                    .pods
                    .iter()
                    .filter_map(|raw| Pod::read(raw, None).ok())
                    .filter(Pod::is_live)
                    .count();
                let left = match left {
                    0 => None,
                    1 => Some("1 pod of the last attempt, which has yet to stop".into()),
                    _ => Some(format!(
                        "{left} pods of the last attempt, which have yet to stop"
                    )),
                };
                pause.into_iter().chain(left).map(next).collect()
            }
            state if state.is_active() => Vec::from_iter(self.members(work))
                .iter()
                .flat_map(Member::holdups)
                .collect(),
            _ => Vec::new(),
        }
    }
}
