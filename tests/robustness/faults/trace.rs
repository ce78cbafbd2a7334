//! The lines of a trace.

use std::rc::Rc;

use muster_api::{labels, names};
use muster_engine::{Event, Reply, Request};
use serde_json::Value;

use super::object::{Object, PODS, list, text};
use super::server::target;
use super::store::Change;

pub fn change(
    Change {
        before,
        after,
        is_removal,
    }: &Change,
) -> String {
    let (status, mut words) = (&after.tree["status"], Vec::new());
    let record = if status["wrapper"].is_null() {
        status
    } else {
        &status["wrapper"]
    };
    if *is_removal {
        words.push("gone".to_owned());
    } else if !record["attempt"].is_null() {
        let [state, reason, queue] = ["state", "reason", "queue"].map(|key| text(&record[key]));
        words.push(format!(
            "{state} {reason} attempt {} in {queue} {}",
            record["attempt"], record["message"]
        ));
        words.push(text(&record["flavor"]).to_owned());
        let item = |item: &Value| {
            ["name", "state", "uid"]
                .map(|key| text(&item[key]))
                .join(":")
        };
        words.extend(list(&record["items"]).iter().map(item));
    } else if after.id.collection == PODS {
        words.push(format!("{} {} {}", after.phase(), after.size, after.node));
        let hint = [
            &status["nominatedNodeName"],
            &after.tree["spec"]["nodeSelector"],
        ];
        words.extend(
            hint.iter()
                .filter(|it| !it.is_null() && after.node.is_empty())
                .map(|it| it.to_string()),
        );
    } else {
        let conditions = list(&status["conditions"])
            .iter()
            .filter(|condition| condition["status"] == "True");
        words.extend(conditions.map(|condition| text(&condition["type"]).to_owned()));
        words.push(text(&status["summary"]).to_owned());
    }
    let had_wrapper = |old: &Rc<Object>| old.wrapper == after.wrapper;
    if !before.as_ref().is_some_and(had_wrapper) && !after.wrapper.is_empty() {
        words.push(format!("of {} attempt {}", after.wrapper, after.attempt));
    }
    let flags = [
        ("suspended", after.is_suspended()),
        ("gated", after.is_gated),
        ("guarded", after.has_finalizer(labels::FINALIZER)),
        ("deleting", after.is_deleting),
        ("forced", after.is_live && after.is_forced()),
        ("kept", after.is_kept()),
    ];
    words.extend(
        flags
            .iter()
            .filter(|(_, holds)| *holds)
            .map(|(word, _)| (*word).to_owned()),
    );
    format!(
        "  v{} {} ({}) {}",
        after.version,
        after.id,
        after.uid,
        words.join(" ")
    )
}

fn differences(at: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(one), Value::Object(other)) => {
            let keys = one
                .keys()
                .chain(other.keys().filter(|key| !one.contains_key(*key)));
            keys.flat_map(|key| differences(&format!("{at}.{key}"), &old[key], &new[key]))
                .collect()
        }
        (Value::Array(one), Value::Array(other)) if one.len() == other.len() => one
            .iter()
            .zip(other)
            .flat_map(|(old, new)| differences(&format!("{at}[]"), old, new))
            .collect(),
        _ => vec![format!("{at} from {old} to {new}")],
    }
}

pub fn difference(Change { before, after, .. }: &Change) -> String {
    let old = before
        .as_ref()
        .map_or(&Value::Null, |before| &before.tree["status"]);
    format!(
        "{}: {}",
        after.id,
        differences("status", old, &after.tree["status"]).join("; ")
    )
}

/// The digest lets two traces differ wherever two bodies do.
pub fn request(request: &Request) -> String {
    format!(
        "{} {} #{}",
        request.method,
        target(request).0,
        names::digest(&request.body, 6)
    )
}

pub fn reply(reply: &Reply) -> String {
    reply
        .code()
        .map_or("no answer".into(), |code| code.to_string())
}

pub fn event(event: &Event) -> String {
    match event {
        Event::Applied(raw) | Event::Deleted(raw) => format!("v{}", raw.meta.resource_version),
        other => format!("{other:?}"),
    }
}
