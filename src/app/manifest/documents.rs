//! A file's text as trees, at a cost in proportion to its length.

use muster_api::json::MAX_NESTING;
use serde_json::value::RawValue;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, MergeKeyPolicy, Spanned};

use super::error::{ManifestError, Problem};
use super::tree::{Content, Tree};

/// A template at its own limit, inside a wrapper, inside a List.
const MAX_DEPTH: usize = MAX_NESTING + 16;
/// What aliases may add to a file, beyond the most that it could hold without them: values, and MiB of text.
const MAX_ALIASED: (usize, usize) = (1_000_000, 64);

/// Splits several JSON objects in a row, as `jq` prints them, which YAML cannot parse. Returns each with the number of
/// lines before it.
fn split_json(text: &str) -> Option<Vec<(usize, &str)>> {
    let values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let (mut line, mut counted) = (0, 0);
    let with_line = |value: &RawValue| {
        let start = value.get().as_ptr() as usize - text.as_ptr() as usize;
        line += text[std::mem::replace(&mut counted, start)..start]
            .matches('\n')
            .count();
        (line, &text[start..start + value.get().len()])
    };
    text.trim_start()
        .starts_with('{')
        .then(|| values.collect::<Result<Vec<_>, _>>().ok())?
        .map(|all| all.into_iter().map(with_line).collect())
}

/// The documents of a file that are not empty.
pub fn parse(file: &str, text: &str) -> Result<Vec<Tree>, ManifestError> {
    let Some(objects) = split_json(text) else {
        return parse_yaml(file, text, 0);
    };
    let mut trees = Vec::new();
    for (lines, object) in objects {
        trees.extend(parse_yaml(file, object, lines as u64)?);
    }
    Ok(trees)
}

fn problem_of(error: &Error) -> Problem {
    let (values, mebibytes) = MAX_ALIASED;

    match error {
        Error::AliasError { error, .. }
            if matches!(
                **error,
                Error::AliasError { .. }
                    | Error::Budget { .. }
                    | Error::AliasReplayLimitExceeded { .. }
            ) =>
        {
            problem_of(error)
        }
        Error::Budget {
            breach: BudgetBreach::Depth { .. },
            ..
        } => Problem::TooDeep(MAX_DEPTH),
        // The scanner reads ahead in brackets, and so meets a limit of its own first.
        Error::ExternalMessage { msg, .. } if msg.starts_with("recursion limit") => {
            Problem::TooDeep(MAX_DEPTH)
        }
        Error::Budget {
            breach: BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. },
            ..
        } => Problem::AliasedText(mebibytes),
        Error::Budget {
            breach: BudgetBreach::Nodes { .. } | BudgetBreach::RecordedAnchorEvents { .. },
            ..
        }
        | Error::AliasReplayLimitExceeded { .. } => Problem::AliasedValues(values),
        _ => Problem::Syntax(error.render_with_formatter(&serde_saphyr::UserMessageFormatter)),
    }
}

/// `lines` is the number of lines before `text` in its file.
fn parse_yaml(file: &str, text: &str, lines: u64) -> Result<Vec<Tree>, ManifestError> {
    // The default limits on size are below a large cluster's nodes, and that on aliases starts anew in each document.
    // Without aliases, two bytes make at most three values, or three bytes of text.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX,
        max_depth: MAX_DEPTH,
        max_nodes: text.len() / 2 * 3 + MAX_ALIASED.0,
        max_documents: usize::MAX,
        max_aliases: usize::MAX,
        max_merge_keys: usize::MAX,
        max_total_scalar_bytes: text.len() / 2 * 3 + (MAX_ALIASED.1 << 20),
        enforce_alias_anchor_ratio: false,
    };
    let options = serde_saphyr::options! {
        budget: budget,
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        merge_keys: MergeKeyPolicy::AsOrdinary,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_multiple_with_options::<Spanned<Content>>(text, options)
        .map_err(|error| {
            let line = error
                .location()
                .map(|location| format!(":{}", lines + location.line()))
                .unwrap_or_default();
            ManifestError {
                place: format!("{file}{line}"),
                problem: problem_of(&error),
            }
        })?;
    let mut trees = Vec::from_iter(
        documents
            .into_iter()
            .map(Tree::from)
            .filter(|tree| !tree.is_null()),
    );
    trees.iter_mut().for_each(|tree| tree.finish(text, lines));
    Ok(trees)
}
