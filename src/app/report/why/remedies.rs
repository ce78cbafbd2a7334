//! What a user, or an administrator, can do.

use muster_api::crd::Names;
use muster_api::{PODS, QueueSpec, Reason, State, Time, WrapperSpec, labels};
use muster_dialects::subtree::is_of_tree;
use muster_dispatch::Remedies;
use muster_engine::{Snapshot, lacks_only_room};
use muster_workload::view::Meta;
use serde::Serialize;

use super::attempt::{FailedPod, Holdup};
use super::plain_advice;
use super::waiting::{LimitCheck, LimitSource, Waiting};
use crate::app::report::text::when;
use crate::app::report::{Right, Work};

const NAMED: usize = 4;
/// The reasons that another queue may cure.
const OF_THE_QUEUE: [Reason; 5] = [
    Reason::NoSuitableNode,
    Reason::QueueNotFound,
    Reason::NamespaceNotAllowed,
    Reason::QueueClosed,
    Reason::QueueInvalid,
];
/// The kubelet's reasons for a container whose image it cannot get.
const IMAGE_REASONS: [&str; 4] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
];

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Kind {
    Wait,
    Shrink,
    RunTimeout,
    Priority,
    RaiseLimit,
    AddNodes,
    Other,
}

#[derive(Debug, Serialize)]
pub struct Remedy {
    pub kind: Kind,
    pub text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The right that the command needs, if it changes anything.
    #[serde(skip)]
    pub needs: Option<Right>,
}

pub(super) fn remedy(kind: Kind, text: impl Into<String>, command: Option<String>) -> Remedy {
    Remedy {
        kind,
        text: text.into(),
        command,
        needs: None,
    }
}

impl Remedy {
    /// Records that the command needs the right to patch this object.
    pub(super) fn patching(self, names: &Names, meta: &Meta) -> Self {
        let right =
            Right::new("patch", names.group, names.plural, &meta.namespace).named(&meta.name);
        Self {
            needs: self.command.is_some().then_some(right),
            ..self
        }
    }

    /// Records that the command needs the right to patch the object that the user wrote.
    fn editing(self, work: &Work) -> Self {
        let meta = &work.object.meta;
        let Some(plain) = &work.plain else {
            return self.patching(work.names(), meta);
        };
        let kind = plain.object_kind();
        let name = if kind == plain.kind { work.name() } else { "" };
        let right = Right::new("patch", kind.group, &kind.plural(), &meta.namespace).named(name);
        Self {
            needs: self.command.is_some().then_some(right),
            ..self
        }
    }

    /// Removes the command, for a user who lacks the right to run it.
    pub fn withhold_command(&mut self) {
        if let Some(right) = self.needs.take() {
            self.command = None;
            self.text += &format!(" You may not {right}, so ask someone who may.");
        }
    }
}

/// The work's namespace and name, as the arguments of a command.
fn target(work: &Work) -> String {
    format!("-n {} {}", work.object.meta.namespace, work.reference())
}

fn annotate(work: &Work, key: &str, value: impl std::fmt::Display) -> Option<String> {
    if let Some(plain) = &work.plain {
        return plain_advice::label(plain, &work.object.meta.namespace, key, &value.to_string());
    }
    // A label wins over an annotation.
    let verb = if work.object.meta.labels.contains_key(key) {
        "label"
    } else {
        "annotate"
    };
    Some(format!(
        "kubectl {verb} --overwrite {} {key}={value}",
        target(work)
    ))
}

/// The remedy for a state that more resources would not change. `obstacle` is newer than the record's reason.
pub fn of_state(work: &Work, obstacle: Option<Reason>) -> Option<Remedy> {
    let command = |words: &str| Some(words.to_owned());
    let patch = |text, command| {
        Some(remedy(Kind::Other, text, command).patching(work.names(), &work.object.meta))
    };
    let Some(record) = &work.record else {
        let is_new = work.summary().reason == "New";
        return is_new.then(|| {
            remedy(
                Kind::Other,
                "If that lasts, see whether a controller runs.",
                command("muster doctor"),
            )
        });
    };
    let reason = obstacle.unwrap_or(record.reason);
    if let Some((text, command)) = plain_advice::of_reason(work, reason) {
        return Some(remedy(Kind::Other, text, command));
    }
    let (text, command) = match reason {
        _ if record.state == State::Suspended => {
            return patch(
                "Put it back in line.",
                Some(format!("muster resume {}", target(work))),
            );
        }
        Reason::NoSuitableNode if obstacle.is_some() => (
            "Drop that node selector, or name a queue that has those nodes.",
            command("muster queues"),
        ),
        Reason::QueueNotFound => (
            "Name a queue that exists, or have this one created.",
            command("muster queues"),
        ),
        Reason::NamespaceNotAllowed => (
            "Name a queue that is open to this namespace, or have the namespace let in. The selectors of a queue and \
             of all its ancestors must match the namespace's labels.",
            command(
                "kubectl get queues.muster.dev -o custom-columns=QUEUE:.metadata.name,SELECTOR:.spec.namespaceSelector",
            ),
        ),
        Reason::QueueClosed => (
            "Name a queue that is Open and has none below it, or have this one opened.",
            command("muster queues"),
        ),
        Reason::QueueInvalid => (
            "Have the Queue fixed, or name another.",
            command("muster queues"),
        ),
        Reason::UserLimitReached => (
            "Wait for the same user's other work or suspend some of it, or have the queue's perUser raised.",
            command("muster list --mine"),
        ),
        Reason::ClassNotFound => (
            "Name a class that exists.",
            command("kubectl get priorityclasses,runtimeclasses"),
        ),
        Reason::PolicyMissing => (
            "Have an administrator install the admission policy.",
            command("muster doctor"),
        ),
        Reason::InputMissing => (
            "Provide what the message names; it then goes on by itself.",
            None,
        ),
        Reason::KindUnavailable => (
            "See whether the controller has the right to that kind.",
            command("muster doctor"),
        ),
        Reason::Restored => {
            return patch(
                "If it should run, say so.",
                annotate(work, labels::RUN_RESTORED, true),
            );
        }
        Reason::InvalidSpec | Reason::ItemRefused => {
            ("Fix the manifest, and submit it again.", None)
        }
        Reason::NameTaken => (
            "Give the item another name, or delete the object that has this one.",
            None,
        ),
        Reason::RunTimeout => (
            "If it only needs longer, submit it again with a longer timeouts.run.",
            None,
        ),
        Reason::StartTimeout => (
            "Fix what kept its pods from starting, or give it a longer timeouts.start.",
            None,
        ),
        _ => return None,
    };
    let mut text = text.to_owned();
    if let Some(plain) = work
        .plain
        .as_ref()
        .filter(|_| OF_THE_QUEUE.contains(&reason))
    {
        text += &format!(" {}", plain_advice::where_queue_is_named(plain));
    }
    Some(remedy(Kind::Other, text, command))
}

pub fn of_cause(cause: &FailedPod) -> Option<Remedy> {
    let text = format!(
        "Give the pods of {} more memory, or have them use less.",
        cause.item
    );
    (cause.reason == "OOMKilled").then(|| remedy(Kind::Other, text, None))
}

pub fn of_holdups(work: &Work, holdups: &[Holdup]) -> Option<Remedy> {
    let change = match work.plain {
        Some(_) => "",
        None => " To change them, delete the work and submit it again.",
    };
    let text = format!(
        "Check the image's name and tag, and the pod's imagePullSecrets if the registry is private.{change}"
    );
    let lacks_image = |one: &Holdup| IMAGE_REASONS.contains(&one.reason.as_str());
    holdups
        .iter()
        .any(lacks_image)
        .then(|| remedy(Kind::Other, text, None))
}

fn wait_for_plain_pods(waiting: &Waiting) -> Option<Remedy> {
    let plain = waiting
        .holders
        .iter()
        .filter(|holder| holder.is_plain)
        .take(NAMED);
    let names = Vec::from_iter(plain.map(|holder| holder.who.title())).join(", ");
    let text =
        format!("Wait for {names} to end, or ask the owner: Muster evicts no pods but its own.");
    (!names.is_empty()).then(|| remedy(Kind::Wait, text, None))
}

fn wait(waiting: &Waiting, now: Time) -> Option<Remedy> {
    let awaited = waiting
        .holders
        .iter()
        .filter(|holder| holder.awaited)
        .take(NAMED);
    let mut names = Vec::from_iter(awaited.map(|holder| holder.who.title()));
    names.extend(
        (waiting.awaited_count > NAMED).then(|| format!("{} more", waiting.awaited_count - NAMED)),
    );
    let names = match &names[..] {
        [] => return wait_for_plain_pods(waiting),
        [only] => format!("{only} has"),
        [first @ .., last] => format!("{} and {last} have", first.join(", ")),
    };
    let by = waiting
        .room_by
        .map(|by| format!(", at the latest {}", when(by, now)))
        .unwrap_or_default();
    let first = if waiting.ahead_count > 0 {
        " Those ahead of it may take that room first."
    } else {
        ""
    };
    let is_all_work = waiting
        .holders
        .iter()
        .all(|holder| !holder.awaited || holder.who.can_be_suspended());
    let or_else = if is_all_work { "suspended" } else { "deleted" };
    Some(remedy(
        Kind::Wait,
        format!("Wait: there is room once {names} ended or been {or_else}{by}.{first}"),
        None,
    ))
}

/// More nodes are advised only where those that exist could never take the gang.
fn of_nodes(check: &LimitCheck, fit_error: Reason, tried: &Remedies) -> Remedy {
    let name = &check.name;
    let text = match fit_error {
        // Another remedy already says how many pods would fit.
        Reason::NodesFull if tried.smaller.is_some() => {
            format!("Have nodes added: even empty, they are too few for the pods of {name}.")
        }
        Reason::NodesFull => {
            format!(
                "Submit it with fewer pods of {name}, or have nodes added: even empty, they are too few."
            )
        }
        _ => format!(
            "Change what the pods of {name} ask of a node, or have a node added that can take them."
        ),
    };
    remedy(Kind::AddNodes, text, None)
}

/// A higher limit is advised only as far as the nodes are known to have the room.
fn raise(
    check: &LimitCheck,
    waiting: &Waiting,
    tried: &Remedies,
    namespace: &str,
) -> Option<Remedy> {
    let LimitCheck {
        name,
        resource,
        short,
        asked,
        ..
    } = check;
    let Some(limit) = check.limit else {
        return match check.source {
            LimitSource::Nodes => waiting
                .fit_error
                .filter(|fit_error| *fit_error != Reason::InputMissing)
                .map(|fit_error| of_nodes(check, fit_error, tried)),
            LimitSource::ResourceQuota => Some(remedy(
                Kind::Other,
                format!("State in each container what {} requires.", check.title()),
                None,
            )),
            _ => None,
        };
    };
    if check.source == LimitSource::Lending {
        let text = format!(
            "Ask an administrator whether the queues below {name} can lend more {resource}."
        );
        return Some(remedy(Kind::RaiseLimit, text, None));
    }
    let nodes = Vec::from_iter(
        waiting
            .nearest_limits()
            .filter(|other| other.source == LimitSource::Nodes),
    );
    if nodes.is_empty() && waiting.request.contains_key(PODS) {
        let title = check.title();
        let text = format!(
            "Ask an administrator whether the nodes allow a higher limit on {resource} in {title}."
        );
        return Some(remedy(Kind::RaiseLimit, text, None));
    }
    let enough = match nodes.iter().all(|check| check.short.is_zero()) {
        true => limit.plus(*short),
        // The gang has to wait for the nodes anyway, and then needs only to fit the limit by itself.
        false if *asked > limit && waiting.fit_error.is_none() => *asked,
        false => return None,
    };
    let (what, object, spec) = match check.source {
        LimitSource::Queue if resource == "maxRunning" => (
            resource.clone(),
            format!("queue.muster.dev {name}"),
            serde_json::json!({resource: enough.milli() as u64 / 1000}),
        ),
        LimitSource::Queue => (
            format!("max {resource}"),
            format!("queue.muster.dev {name}"),
            serde_json::json!({"max": {resource: enough}}),
        ),
        _ => (
            resource.clone(),
            format!("-n {namespace} resourcequota {name}"),
            serde_json::json!({"hard": {resource: enough}}),
        ),
    };
    // A Queue's resource names are free text, and must not end the shell's quotes.
    let patch = serde_json::json!({"spec": spec})
        .to_string()
        .replace('\'', r"'\''");
    // A merge patch would replace the whole list of flavors.
    let command = (!is_of_tree(name) && check.flavor.is_none())
        .then(|| format!("kubectl patch {object} --type merge -p '{patch}'"));
    let right = match check.source {
        LimitSource::Queue => {
            Right::new("patch", QueueSpec::NAMES.group, QueueSpec::NAMES.plural, "")
        }
        _ => Right::new("patch", "", "resourcequotas", namespace),
    };
    let (needs, title) = (command.is_some().then(|| right.named(name)), check.title());
    let text = format!("Have {what} of {title} raised from {limit} to {enough}.");
    Some(Remedy {
        needs,
        ..remedy(Kind::RaiseLimit, text, command)
    })
}

pub fn of_waiting(
    work: &Work,
    waiting: &Waiting,
    tried: &Remedies,
    snapshot: &Snapshot,
) -> Vec<Remedy> {
    let (record, meta, now) = (work.record.as_ref(), &work.object.meta, snapshot.now);
    // What the spec sets itself wins over an annotation, and each dialect has its own field for that.
    let yields = |key, is_set: fn(&WrapperSpec) -> bool| {
        work.plain.is_some()
            || meta.label_or_annotation(key).is_some()
            || !snapshot.spec(&meta.key()).is_some_and(is_set)
    };
    if waiting.fits_now && record.is_some() {
        let text = "It fits now. If it does not start in a moment, see whether a controller runs.";
        return vec![remedy(Kind::Other, text, Some("muster doctor".into()))];
    }
    let mut all =
        Vec::from_iter(wait(waiting, now).filter(|_| waiting.obstacle.is_none_or(lacks_only_room)));
    all.extend(tried.smaller.map(|(group, count)| {
        let (name, each) = (&group.name, group.request().without(PODS));
        let each = if each.is_empty() {
            String::new()
        } else {
            format!(" ({each} each)")
        };
        remedy(
            Kind::Shrink,
            format!(
                "Submit it smaller: {name} fits now with {count} of its {} pods{each}.",
                group.count
            ),
            None,
        )
    }));
    all.extend(tried.run.map(|run| {
        let text = format!("Promise to end within {run}: it then starts now, in the gap before a reservation. It is stopped if it runs longer.");
        remedy(Kind::RunTimeout, text, annotate(work, labels::RUN_TIMEOUT, run).filter(|_| yields(labels::RUN_TIMEOUT, |spec| spec.timeouts.run.is_some())))
            .editing(work)
    }));
    all.extend(tried.priority.map(|priority| {
        let text = format!(
            "Raise its priority to {priority}: it then passes those ahead of it, and starts now."
        );
        remedy(
            Kind::Priority,
            text,
            annotate(work, labels::PRIORITY, priority).filter(|_| {
                yields(labels::PRIORITY, |spec| {
                    spec.priority.is_some() || spec.priority_class_name.is_some()
                })
            }),
        )
        .editing(work)
    }));
    let short = waiting
        .nearest_limits()
        .filter(|check| !check.short.is_zero());
    all.extend(short.filter_map(|check| raise(check, waiting, tried, &meta.namespace)));
    all
}
