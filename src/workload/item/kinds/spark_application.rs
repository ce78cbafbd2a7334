//! A SparkApplication of either API. It is a wrapper itself, so its dialect gives its task groups.

use crate::item::ends::EndRules;
use crate::item::kind::ItemKind;
use crate::item::rule::Recorded;

pub struct SparkApplication {
    pub group: &'static str,
}

impl ItemKind for SparkApplication {
    fn names(&self) -> (&'static str, &'static str) {
        (self.group, "SparkApplication")
    }

    fn end_rules(&self) -> Option<EndRules> {
        Some(EndRules::new(
            vec![Box::new(Recorded("Completed"))],
            vec![Box::new(Recorded("Failed"))],
        ))
    }
}
