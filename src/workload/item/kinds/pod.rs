//! A bare Pod.

use serde_json::Value;

use crate::item::ends::EndRules;
use crate::item::inferred::group;
use crate::item::kind::ItemKind;
use crate::item::rule::field;
use crate::item::{InferredGroup, ItemError, Path};

pub struct Pod;

impl ItemKind for Pod {
    fn names(&self) -> (&'static str, &'static str) {
        ("", "Pod")
    }

    fn groups(
        &self,
        _name: &str,
        _object: &Value,
    ) -> Result<Option<Vec<InferredGroup>>, ItemError> {
        Ok(Some(vec![group("main", Path::default(), 1)]))
    }

    fn end_rules(&self) -> Option<EndRules> {
        let phase = |phase| vec![field("status.phase", &[phase])];
        Some(EndRules::new(phase("Succeeded"), phase("Failed")))
    }
}
