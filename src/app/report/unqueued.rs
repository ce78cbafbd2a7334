//! What to tell a user who names an object that is not queued.

use muster_api::labels::{GROUP, QUEUE};
use muster_workload::plain::Settings;
use muster_workload::view::Raw;
use serde_json::Value;

use super::Kind;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unqueued {
    #[error("to queue it, create it with the label {QUEUE}=QUEUE")]
    NoLabel,
    #[error("to queue its Jobs, add the label {QUEUE}=QUEUE to spec.jobTemplate.metadata")]
    NoJobLabel,
    #[error("each of its Jobs is queued on its own, and muster list shows them")]
    ByJob,
    #[error("each of its pods is queued on its own, and muster list shows them")]
    ByPod,
    #[error("Muster queues no plain work in a system namespace")]
    Exempt,
    #[error(
        "it has the label, but the controller has made no Wrapper for it. It may have ended already; otherwise see \
         its events, and muster doctor"
    )]
    NoWrapper,
}

impl Unqueued {
    /// `object` is at the top of its chain of owners, and has no Wrapper.
    pub fn of(kind: Kind, object: &Raw) -> Self {
        let (meta, whole) = (&object.meta, object.read::<Value>().unwrap_or_default());
        let is_labelled =
            |template: &str| whole["spec"][template]["metadata"]["labels"][QUEUE].is_string();
        let is_in_gang = kind == Kind::POD && meta.labels.contains_key(GROUP);
        match kind {
            _ if Settings::default().is_exempt(&meta.namespace) => Self::Exempt,
            Kind::CRON_JOB if is_labelled("jobTemplate") => Self::ByJob,
            Kind::CRON_JOB => Self::NoJobLabel,
            _ if is_in_gang || meta.labels.contains_key(QUEUE) => Self::NoWrapper,
            _ if is_labelled("template") => Self::ByPod,
            _ => Self::NoLabel,
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::raw;

    use super::*;

    #[test]
    fn the_advice_depends_on_where_the_label_is() {
        let job = Kind::plain().find(|kind| kind.is_called("job")).unwrap();
        let label = "{metadata: {labels: {muster.dev/queue: a}}}";
        let inside = |field| format!("{{metadata: {{}}, spec: {{{field}: {label}}}}}");
        for (kind, object, advice) in [
            (job, "{metadata: {}}", Unqueued::NoLabel),
            (job, label, Unqueued::NoWrapper),
            (job, &inside("template"), Unqueued::ByPod),
            (Kind::CRON_JOB, label, Unqueued::NoJobLabel),
            (Kind::CRON_JOB, &inside("jobTemplate"), Unqueued::ByJob),
            (
                Kind::POD,
                "{metadata: {namespace: kube-system}}",
                Unqueued::Exempt,
            ),
        ] {
            assert_eq!(Unqueued::of(kind, &raw(object)), advice, "{object}");
        }
    }
}
