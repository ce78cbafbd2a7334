//! What Muster needs to know about a kind of object to run it as an item. The implementations are in `kinds/`.

use serde_json::Value;

use super::counts::ObjectCounts;
use super::ends::EndRules;
use super::error::ItemError;
use super::inferred::InferredGroup;
use super::naming::NameRules;

/// The defaults describe a kind that Muster knows nothing about. Objects are users' input, and may have any shape.
pub trait ItemKind: Sync {
    /// The API group, which is empty for the core group, and the kind.
    fn names(&self) -> (&'static str, &'static str);

    /// Where the pod templates of an object called `name` are, and how many pods it makes from each. It is called for
    /// the item's template and for the live object. With `None`, the wrapper's author must declare the task groups.
    fn groups(
        &self,
        _name: &str,
        _object: &Value,
    ) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        Ok(None)
    }

    /// Whether its pod templates are in an object that its controller makes for it, also while it is suspended.
    fn has_templates_in_child(&self) -> bool {
        false
    }

    /// When an object is complete or has failed. `None` if it runs until it is deleted.
    fn end_rules(&self) -> Option<EndRules> {
        None
    }

    /// The rules for a name that Muster generates.
    fn name_rules(&self, _spec: &Value, _namespace: &str) -> NameRules {
        NameRules::USUAL
    }

    /// The length above which the API server still accepts a name, but the kind's controller makes no pods.
    fn max_name_length(&self) -> Option<usize> {
        None
    }

    /// The field of its spec that sets the number of pods, if Muster may raise it up to `maxMember`.
    fn size_field(&self) -> Option<&'static str> {
        None
    }

    /// Whether the live object's spec shows how many pods it runs now, so that its booking can follow that number.
    fn spec_shows_size(&self) -> bool {
        true
    }

    /// What a ResourceQuota counts for an object, apart from its pods and from `count/<plural>`.
    fn quota_counts(&self, _spec: &Value) -> ObjectCounts {
        ObjectCounts::default()
    }

    /// The JSON pointer to a flag, other than `suspend`, that must be false for the object to make pods.
    fn pause_field(&self) -> Option<&'static str> {
        None
    }

    /// If this object's pods would outlive its end: an edit that has them stopped then. It is applied only if a later
    /// item needs their resources.
    fn stop_pods_at_end(
        &self,
        _object: &Value,
        _warnings: &mut Vec<String>,
    ) -> Option<fn(&mut Value)> {
        None
    }
}
