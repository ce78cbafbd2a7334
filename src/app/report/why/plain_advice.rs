//! The remedies that differ for plain work. The user edits the object or its pods, and never the Wrapper.

use muster_api::{Reason, State, labels};

use crate::app::report::plain::Plain;
use crate::app::report::{Kind, Work};

/// The command that sets one of Muster's keys on the user's objects. A label wins over an annotation, so it takes effect
/// whichever of the two they have.
pub fn label(plain: &Plain, namespace: &str, key: &str, value: &str) -> Option<String> {
    // No label's value can begin with a minus sign.
    let verb = if value.starts_with('-') {
        "annotate"
    } else {
        "label"
    };
    let target = plain.kubectl_target()?;
    Some(format!(
        "kubectl {verb} --overwrite -n {namespace} {target} {key}={value}"
    ))
}

/// The sentence that says where the work names its queue.
pub fn where_queue_is_named(plain: &Plain) -> String {
    let whose = match plain.kind {
        Kind::GANG => "each of its pods".into(),
        _ => plain.existing.title(),
    };
    format!(
        "To name another, set the label {} of {whose}.",
        labels::QUEUE
    )
}

/// The text and the command of a remedy. `None` if that for a Wrapper holds.
pub fn of_reason(work: &Work, reason: Reason) -> Option<(String, Option<String>)> {
    let (plain, meta) = (work.plain.as_ref()?, &work.object.meta);
    let (title, is_pods) = (plain.existing.title(), plain.existing.is_pods());
    let (group, size) = (labels::GROUP, labels::GROUP_SIZE);
    let change = match reason {
        Reason::GangIncomplete | Reason::InvalidSpec | Reason::InputMissing
            if plain.existing.driver.is_some() =>
        {
            "If that lasts, delete the application's pods, and submit it again.".into()
        }
        Reason::GangIncomplete if plain.kind == Kind::GANG => format!(
            "Create the missing pods with the label {group}={}, or correct the annotation {size} of all its pods.",
            plain.existing.name
        ),
        Reason::GangIncomplete if is_pods => "Create the pod again.".into(),
        Reason::GangIncomplete => {
            format!("If that lasts, see whether the operator of {title} runs.")
        }
        Reason::InvalidSpec if plain.kind == Kind::GANG => {
            "Correct its pods, or replace them; it then goes on by itself.".into()
        }
        Reason::InvalidSpec | Reason::ItemRefused => {
            format!("Correct {title}, or replace it; it then goes on by itself.")
        }
        Reason::RunTimeout => format!(
            "If it only needs longer, set a longer {}.",
            labels::RUN_TIMEOUT
        ),
        Reason::StartTimeout => format!(
            "Fix what kept its pods from starting, or set a longer {}.",
            labels::START_TIMEOUT
        ),
        Reason::PendingTimeout => format!(
            "If it may wait longer, set a longer {}.",
            labels::PENDING_TIMEOUT
        ),
        _ => return None,
    };
    let has_lost_pods = is_pods && reason != Reason::PendingTimeout;
    Some(match work.summary().state {
        State::Failed if has_lost_pods => (format!("{change} Then create its pods again."), None),
        State::Failed => (
            format!("{change} Then delete its Wrapper, which queues {title} again."),
            Some(format!(
                "kubectl delete -n {} wrapper.muster.dev/{}",
                meta.namespace, meta.name
            )),
        ),
        _ => (change, None),
    })
}
