//! All about one piece of work, for `muster describe`.

use muster_api::{ItemState, Time};
use muster_workload::view::{Pod, Uid};
use serde::Deserialize;
use smol_str::SmolStr;

use super::Work;
use super::listing::{place, request};
use super::text::{Cell, Tone, age, plain, table};

/// The most pods that are shown for one item. Unhealthy pods come first.
const PODS_SHOWN: usize = 20;

/// A Kubernetes Event.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct KubeEvent {
    pub involved_object: InvolvedObject,
    pub r#type: String,
    pub reason: String,
    pub message: String,
    pub count: u32,
    pub last_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct InvolvedObject {
    pub kind: SmolStr,
    pub name: SmolStr,
    pub uid: Uid,
}

fn facts(work: &Work, now: Time) -> Vec<Vec<Cell>> {
    let (meta, summary, record) = (&work.object.meta, work.summary(), work.record.as_ref());
    let since = summary
        .since
        .map(|since| format!(" for {}", age(now - since)))
        .unwrap_or_default();
    let backend = record
        .and_then(|record| record.backend.as_ref())
        .map(|backend| {
            let parts = [
                ("queue", &backend.queue),
                ("scheduler", &backend.scheduler_name),
                ("object", &backend.object_name),
            ];
            let parts = parts.into_iter().filter(|(_, name)| !name.is_empty());
            parts.fold(format!("{:?}", backend.name), |text, (what, name)| {
                format!("{text}, {what} {name}")
            })
        });
    let current = record.filter(|record| !record.state.is_final());
    let some = |text: Option<String>| plain(text.unwrap_or_default());
    let all = [
        ("Name:", plain(work.reference())),
        ("Namespace:", plain(&meta.namespace)),
        (
            "Wrapper:",
            some(work.plain.as_ref().map(|_| meta.name.to_string())),
        ),
        (
            "Age:",
            some(work.created().map(|created| age(now - created))),
        ),
        (
            "State:",
            (summary.tone(), format!("{}{since}", summary.word())),
        ),
        (
            "Reason:",
            some(Some(summary.reason.clone()).filter(|reason| *reason != summary.word())),
        ),
        ("Message:", plain(summary.message)),
        ("Queue:", plain(summary.queue)),
        ("User:", some(work.submitter().map(Into::into))),
        (
            "Also charged:",
            some(record.map(|record| record.additional_queues.join(", "))),
        ),
        ("Flavor:", some(work.flavor().map(Into::into))),
        ("Back end:", some(backend)),
        (
            "Place in line:",
            some(record.and_then(|record| record.place_in_line).map(place)),
        ),
        (
            "Estimated start:",
            some(
                record
                    .and_then(|record| record.estimated_start)
                    .map(String::from),
            ),
        ),
        (
            "Expected run:",
            some(current.and_then(|record| record.expected_run).map(age)),
        ),
        (
            "Last checkpoint:",
            some(
                current
                    .and_then(|record| record.checkpointed_at)
                    .map(String::from),
            ),
        ),
        (
            "Eviction notice:",
            some(current.and_then(|record| Some(record.eviction_notice.as_ref()?.describe()))),
        ),
        (
            "Next attempt:",
            some(record.and_then(|record| record.retry_at).map(String::from)),
        ),
        ("Request:", some(record.map(request))),
        ("Spark history:", some(work.history_url())),
    ];
    all.into_iter()
        .filter(|(_, cell)| !cell.1.is_empty())
        .map(|(name, cell)| vec![plain(name), cell])
        .collect()
}

fn tree(work: &Work, pods: &[Pod]) -> Vec<Vec<Cell>> {
    let mut rows = Vec::new();
    for item in work.items() {
        let tone = match item.state {
            ItemState::Pending | ItemState::Stopped => Tone::Faint,
            ItemState::Starting | ItemState::Running => Tone::Busy,
            ItemState::Complete => Tone::Good,
            ItemState::Failed | ItemState::Missing => Tone::Bad,
        };
        let object = format!("{} {}", item.kind, item.object_name);
        rows.push(vec![
            plain(&item.name),
            (tone, format!("{:?}", item.state)),
            plain(object),
            plain(&item.message),
        ]);
        let is_its = |pod: &&Pod| {
            work.item_of(pod.member.as_ref())
                .is_some_and(|its| its.name == item.name)
        };
        let mut its = Vec::from_iter(pods.iter().filter(is_its));
        its.sort_by_key(|pod| pod.failure.is_none() && pod.trouble.is_none());
        for (index, pod) in its.iter().enumerate().take(PODS_SHOWN) {
            let state = match () {
                () if pod.deleted.is_some() && pod.is_live() => "Terminating".into(),
                () if pod.is_gated() => "Gated".into(),
                () => format!("{:?}", pod.phase),
            };
            let failure = pod.failure.as_ref().map(|end| match end.exit_code {
                Some(code) => format!("{}, exit code {code}", end.reason),
                None => end.reason.clone(),
            });
            let words = failure.or(pod
                .trouble
                .as_ref()
                .map(|(reason, message)| format!("{reason}: {message}")));
            let name = format!(
                "{} {}",
                if index + 1 == its.len() {
                    "└─"
                } else {
                    "├─"
                },
                pod.name
            );
            rows.push(
                [
                    name,
                    state,
                    pod.node.as_deref().unwrap_or("-").into(),
                    words.unwrap_or_default(),
                ]
                .map(plain)
                .into(),
            );
        }
        if its.len() > PODS_SHOWN {
            rows.push(vec![plain(format!("└─ {} more", its.len() - PODS_SHOWN))]);
        }
    }
    rows
}

fn attempts(work: &Work, now: Time) -> Vec<Vec<Cell>> {
    let Some(record) = &work.record else {
        return Vec::new();
    };
    let row = |number: u32, began: Time, ended: Time, result: String, message: &str| {
        let (began, lasted) = (
            format!("{} ago", age(now - began)),
            format!("for {}", age(ended - began)),
        );
        Vec::from([number.to_string(), began, lasted, result, message.into()].map(plain))
    };
    let past = record.history.iter();
    let past = past.map(|one| {
        row(
            one.attempt,
            one.admitted_at,
            one.ended_at,
            one.reason.to_string(),
            &one.message,
        )
    });
    let is_past = record
        .history
        .last()
        .is_some_and(|last| last.attempt == record.attempt);
    let end = if record.state.is_final() {
        record.since
    } else {
        now
    };
    let latest = record.admitted_at.filter(|_| !is_past);
    past.chain(latest.map(|at| {
        row(
            record.attempt,
            at,
            end.max(at),
            format!("{:?}", record.state),
            "",
        )
    }))
    .collect()
}

/// Text for a terminal. It shows the work's own events, and the warnings about its objects and pods.
pub fn describe(work: &Work, pods: &[Pod], events: &[KubeEvent], now: Time) -> String {
    let own = work
        .record
        .iter()
        .flat_map(|record| &record.warnings)
        .cloned();
    let of_items = work.items().iter().flat_map(|item| {
        item.warnings
            .iter()
            .map(|text| format!("{}: {text}", item.name))
    });
    let warnings = own
        .chain(of_items)
        .map(|text| vec![(Tone::Warning, text)])
        .collect();
    let is_ours = |event: &&KubeEvent| {
        let uid = &event.involved_object.uid;
        let is_part = work.items().iter().any(|item| item.uid == *uid)
            || pods.iter().any(|pod| pod.uid == *uid);
        !uid.is_empty() && (uid == work.event_uid() || is_part)
    };
    let mut events = Vec::from_iter(events.iter().filter(is_ours));
    events.sort_by_key(|event| event.last_timestamp);
    let event = |event: &KubeEvent| {
        let InvolvedObject { kind, name, .. } = &event.involved_object;
        let tone = if event.r#type == "Warning" {
            Tone::Warning
        } else {
            Tone::Plain
        };
        let when = event
            .last_timestamp
            .map_or("-".into(), |at| format!("{} ago", age(now - at)));
        let times = if event.count > 1 {
            format!(" (x{})", event.count)
        } else {
            String::new()
        };
        vec![
            plain(when + &times),
            (tone, event.reason.clone()),
            plain(format!("{kind} {name}")),
            plain(&event.message),
        ]
    };
    let sections = [
        ("Warnings:", warnings),
        ("Items and pods:", tree(work, pods)),
        ("Attempts:", attempts(work, now)),
        ("Events:", events.into_iter().map(event).collect()),
    ];
    sections.iter().filter(|(_, rows)| !rows.is_empty()).fold(
        table(&facts(work, now)),
        |text, (title, rows)| {
            format!(
                "{text}\n\n{}\n  {}",
                Tone::Strong.paint(title),
                table(rows).replace('\n', "\n  ")
            )
        },
    )
}
