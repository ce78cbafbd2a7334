//! What the chart's templates loop over, so that a new dialect or kind needs no change to them.

use muster_engine::settings::Settings;
use serde_json::{Value, json};

use super::{parts, rights};

/// `settings` are the defaults, with every dialect on.
pub fn data(settings: &Settings) -> Value {
    json!({
        "parts": parts(settings),
        "itemVerbs": rights::ITEM,
        "lease": rights::lease(),
        "queueReader": rights::queue_reader(),
        "usageReader": rights::usage_reader(),
        "sparkDriver": rights::spark_driver(),
    })
}
