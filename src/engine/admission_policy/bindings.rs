//! Which requests reach a policy. A selector cannot say "or", so each way to be queued has a binding of its own.

use muster_api::{kueue, labels};
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    Queue,
    Group,
    Kueue,
    /// Everything in a namespace that enforces queues.
    Enforce,
    /// Everything that lacks a wrapper's label, before or after the request.
    NoWrapper,
    All,
}

impl Binding {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queue => "queue",
            Self::Group => "group",
            Self::Kueue => "kueue",
            Self::Enforce => "enforce",
            Self::NoWrapper => "no-wrapper",
            Self::All => "all",
        }
    }

    /// With `skips_members`, a binding for a label leaves out what belongs to a wrapper.
    pub fn match_resources(self, skips_members: bool) -> Value {
        let has = |key| json!({"key": key, "operator": "Exists"});
        let no_wrapper = json!({"key": labels::WRAPPER_UID, "operator": "DoesNotExist"});
        let labelled = |key| {
            let terms = [has(key)]
                .into_iter()
                .chain(skips_members.then(|| no_wrapper.clone()));
            ("objectSelector", Value::from_iter(terms))
        };
        let mut resources =
            json!({"matchPolicy": "Equivalent", "namespaceSelector": {}, "objectSelector": {}});
        let (selector, terms) = match self {
            Self::All => return resources,
            Self::Queue => labelled(labels::QUEUE),
            Self::Group => labelled(labels::GROUP),
            Self::Kueue => labelled(kueue::QUEUE_LABEL),
            Self::Enforce => {
                let is_on =
                    json!({"key": labels::ENFORCE, "operator": "NotIn", "values": ["false"]});
                ("namespaceSelector", json!([has(labels::ENFORCE), is_on]))
            }
            Self::NoWrapper => ("objectSelector", json!([no_wrapper])),
        };
        resources[selector]["matchExpressions"] = terms;
        resources
    }
}
