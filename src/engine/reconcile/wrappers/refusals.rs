//! Puts into words a request about a wrapper's pods or objects that the API server keeps refusing.

use muster_api::{Span, Time, WrapperStatus};
use muster_workload::lifecycle::{Observed, noted_refusal};

use crate::cache::Index;
use crate::protocol::Action;
use crate::reconcile::outbox::Outbox;

/// A stored message shows a refused deletion only by this verb, so it must not change.
const DELETE: &str = "delete";
/// Time enough for a new leader to be refused twice.
const FIRST_TRIES: Span = Span::seconds(30);

/// Notes one refusal. A deletion comes before any other, because it keeps the wrapper from giving its room back.
pub fn add_to(observed: &mut Observed, record: &WrapperStatus, index: &Index, out: &Outbox) {
    let (key, clock) = (out.key(), out.clock());
    let refusals = out.refusals().filter_map(|(action, words)| {
        let (verb, uid) = match action {
            Action::Ungate(uid) => ("lift the scheduling gate of", uid),
            Action::LabelPod(uid) => ("label", uid),
            Action::Delete(uid) | Action::ShortenGrace(uid, _) => (DELETE, uid),
            Action::RemoveFinalizer(uid) | Action::Untrack(uid) => ("remove a finalizer from", uid),
            Action::Scale(uid, _) => ("scale", uid),
            Action::Suspend(_) | Action::Resume(_) => {
                let verb = if matches!(action, Action::Suspend(_)) {
                    "suspend"
                } else {
                    "resume"
                };
                let object = observed.items.first()?.object()?;
                return Some((false, format!("{verb} {object}: {words}")));
            }
            _ => return None,
        };
        let pod = || Some(format!("Pod {}", index.pod(&key.namespace, uid)?.name));
        let object = index
            .object(uid)
            .map(ToString::to_string)
            .or_else(pod)
            .or((*uid == key.uid).then(|| "it".into()))?;
        Some((action.is_deletion(), format!("{verb} {object}: {words}")))
    });
    // A new leader goes by the refusal that the last one stored in the message, until it has tried for itself.
    let stored = || {
        let text = noted_refusal(record).filter(|_| !out.requests().has_only_succeeded(key))?;
        let is_untried = !clock.passed(clock.excluding_downtime(Time::default()) + FIRST_TRIES);
        is_untried.then(|| (text.starts_with(DELETE), text.to_owned()))
    };
    if let Some((is_deletion, text)) = refusals
        .min_by_key(|(is_deletion, _)| !is_deletion)
        .or_else(stored)
    {
        (observed.is_deletion_refused, observed.refusal) = (is_deletion, Some(text));
    }
}
