//! Plain objects as the items of one Wrapper.

use std::collections::BTreeSet;

use muster_api::{MAX_ITEMS, labels, names};
use muster_workload::item::pod_templates;
use serde_json::json;

use super::generate::wrapper;
use super::{Draft, DraftError, Located, Validator};

fn runs(draft: &Draft) -> bool {
    draft.kind().kind == "Pod"
        || draft.kind().kind == "TrainJob"
        || !pod_templates(&draft.object).is_empty()
}

/// Wraps nothing if there is work among them already, or nothing that makes pods. Also returns warnings.
pub fn wrap<'a>(
    validator: &Validator,
    drafts: Vec<Draft<'a>>,
) -> Result<(Vec<Draft<'a>>, Vec<String>), Located<DraftError>> {
    if drafts.iter().any(|draft| validator.is_work(draft)) {
        let is_gated = |draft: &Draft| draft.object.to_string().contains(labels::GATE);
        let loose = drafts
            .iter()
            .filter(|draft| !validator.is_work(draft) && runs(draft) && !is_gated(draft));
        let warning = |draft: &Draft| {
            draft.says(format!(
                "{} is not wrapped, since it comes with work that is queued by itself; no queue holds its pods back",
                draft.reference()
            ))
        };
        let warnings = loose.map(warning).collect();
        return Ok((drafts, warnings));
    }
    let Some(lead) = drafts.iter().find(|draft| runs(draft)).cloned() else {
        return Ok((drafts, Vec::new()));
    };
    let (mut all, plain): (Vec<_>, Vec<_>) = drafts.into_iter().partition(Draft::is_prerequisite);
    if let Some(excess) = plain.get(MAX_ITEMS) {
        return Err(excess.locate(DraftError::TooManyItems(plain.len())));
    }
    let mut metadata = lead.object["metadata"].clone();
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|key, _| {
            ["name", "generateName", "namespace", "labels", "annotations"].contains(&key.as_str())
        });
    }
    let (mut items, mut item_origins, mut names) = (Vec::new(), Vec::new(), BTreeSet::new());
    for draft in plain {
        match (draft.meta("namespace"), metadata["namespace"].as_str()) {
            ("", _) => {}
            (own, Some(other)) if own != other => {
                return Err(draft.locate(DraftError::TwoNamespaces(other.into(), own.into())));
            }
            (own, _) => metadata["namespace"] = own.into(),
        }
        let kind = draft.kind().kind;
        let own = [draft.meta("name"), draft.meta("generateName"), &kind]
            .into_iter()
            .find(|name| !name.is_empty());
        let own = own.unwrap_or_default();
        let choices = [own.to_owned(), format!("{own}-{kind}")]
            .into_iter()
            .chain((2..).map(|n| format!("{own}-{n}")));
        let name = choices
            .map(|name| names::dns_label(&name))
            .find(|name| names.insert(name.clone()))
            .unwrap_or_default();
        items.push(json!({"name": name, "template": draft.object}));
        item_origins.extend(draft.origin.map(|origin| (name, origin)));
    }
    all.push(Draft {
        item_origins,
        ..Draft::new(wrapper(metadata, items))
    });
    Ok((all, Vec::new()))
}
