//! The kinds of plain work in CEL: where each has its pod templates and its `suspend` flag.

use muster_api::GroupKind;
use muster_workload::plain::{KINDS, PlainKind};
use serde_json::json;

/// A CronJob is not queued itself. Its `suspend` and its template are those that it gives its Jobs.
pub static CRON_JOB: PlainKind = PlainKind {
    group: "batch",
    kind: "CronJob",
    suspend: Some("/spec/jobTemplate/spec/suspend"),
    templates: &["/spec/jobTemplate/spec/template"],
};

fn all() -> impl Iterator<Item = &'static PlainKind> {
    KINDS.iter().chain([&CRON_JOB])
}

pub fn group_kinds() -> Vec<GroupKind> {
    all().map(PlainKind::group_kind).collect()
}

/// The expression that `of` gives for the request's kind, or else `otherwise`.
pub fn by_kind(of: impl Fn(&PlainKind) -> Option<String>, otherwise: &str) -> String {
    let mut cases: Vec<(String, Vec<&str>)> = Vec::new();
    for (kind, expression) in all().filter_map(|kind| Some((kind.kind, of(kind)?))) {
        match cases.iter_mut().find(|(known, _)| *known == expression) {
            Some((_, kinds)) => kinds.push(kind),
            None => cases.push((expression, vec![kind])),
        }
    }
    let cases = cases.iter().map(|(expression, kinds)| {
        format!("request.kind.kind in {} ? {expression} : ", json!(kinds))
    });
    cases.chain([otherwise.to_owned()]).collect()
}

/// The optional value at a JSON pointer below `root`.
pub fn at(root: &str, pointer: &str) -> String {
    format!("{root}{}", pointer.replace('/', ".?"))
}

/// A JSON pointer as an author would name the field.
pub fn field_name(pointer: &str) -> String {
    pointer[1..]
        .replace("/[]", "[*]")
        .replace("{}", "*")
        .replace('/', ".")
}

/// Joins the lists that `of` gives for each of the kind's pointers to templates.
fn over_templates(of: impl Fn(&str) -> String) -> String {
    let joined = |kind: &PlainKind| {
        let lists = kind.templates.iter().map(|pointer| of(pointer));
        lists
            .reduce(|all, one| format!("{all} + {one}"))
            .map(|all| format!("dyn({all})"))
    };
    by_kind(joined, "dyn([])")
}

/// The pod templates of `root`. Those of a map come in any order.
pub fn templates(root: &str) -> String {
    let all = over_templates(|pointer| {
        let template = |root, pointer| format!("dyn({}.orValue({{}}))", at(root, pointer));
        if let Some((list, rest)) = pointer.split_once("/[]") {
            format!(
                "{}.orValue([]).map(each, {})",
                at(root, list),
                template("each", rest)
            )
        } else if let Some((map, rest)) = pointer.split_once("/{}") {
            format!(
                "[{}.orValue({{}})].map(all, all.map(key, {}))[0]",
                at(root, map),
                template("all[key]", rest)
            )
        } else {
            format!("[{}]", template(root, pointer))
        }
    });
    format!("({all}).filter(template, has(template.spec))")
}

/// The pod templates of `root`, each as a map with its `pointer` and the `template`. Only mutating policies may use it,
/// since `transformList` is newer than validating policies.
pub fn templates_with_pointers(root: &str) -> String {
    let all = over_templates(|pointer| {
        let entry = |pointer: String, template: String| {
            format!("{{'pointer': dyn({pointer}), 'template': dyn({template}.orValue({{}}))}}")
        };
        // A variable cannot call `jsonpatch.escapeKey`.
        let step = "string(key).replace('~', '~0').replace('/', '~1')";
        let Some((many, rest)) = pointer.split_once("/[]").or(pointer.split_once("/{}")) else {
            return format!("[{}]", entry(format!("'{pointer}'"), at(root, pointer)));
        };
        let entry = entry(format!("'{many}/' + {step} + '{rest}'"), at("each", rest));
        format!(
            "dyn({}.orValue([])).transformList(key, each, {entry})",
            at(root, many)
        )
    });
    format!("({all}).filter(entry, has(entry.template.spec))")
}

/// The `suspend` flag of `root`, or null.
pub fn suspend(root: &str) -> String {
    by_kind(
        |kind| Some(format!("{}.orValue(dyn(null))", at(root, kind.suspend?))),
        "dyn(null)",
    )
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_kind_is_known_by_its_name_alone_and_a_pointer_has_one_wildcard_at_most() {
        assert_eq!(
            BTreeSet::from_iter(all().map(|kind| kind.kind)).len(),
            all().count()
        );
        for pointer in all().flat_map(|kind| kind.templates) {
            assert!(pointer.matches(['[', '{']).count() <= 1, "{pointer}");
        }
    }
}
