//! The pieces of an object that Muster writes for the user.

use muster_api::{WrapperSpec, names};
use serde_json::{Value, json};

pub fn wrapper(metadata: Value, items: Vec<Value>) -> Value {
    let names = WrapperSpec::NAMES;
    json!({"apiVersion": names.api_version(), "kind": names.kind, "metadata": metadata, "spec": {"items": items}})
}

/// The kubelet replaces `$(NAME)` and `$$` in commands and variables, unless the dollar is doubled.
pub fn literal(text: &str) -> String {
    let doubled = |(at, c): (usize, char)| {
        let is_read = c == '$' && text[at + 1..].starts_with(['$', '(']);
        std::iter::repeat_n(c, 1 + usize::from(is_read))
    };
    text.char_indices().flat_map(doubled).collect()
}

/// Metadata with a `generateName`, so that the same command can be run again without a name clash.
pub fn generated(word: &str) -> Value {
    json!({"generateName": format!("{}-", format!("{:.32}", names::dns_label(word)).trim_end_matches('-'))})
}
