//! Manifests as people save them, read as kubectl reads them, with the line of every field.

mod cursor;
mod documents;
mod error;
mod kinds;
mod nearest;
mod schema;
mod tree;

pub use cursor::Cursor;
pub use documents::parse;
use error::Problem;
pub use error::{LoadError, MAX_FILE, ManifestError};
pub use kinds::Kinds;
use muster_api::GroupKind;
pub use schema::Findings;
use serde::Deserialize;
use serde_json::Value;
pub use tree::Tree;

/// A byte-order mark says if it is UTF-16, as PowerShell writes it.
pub fn decode(file: &str, bytes: &[u8]) -> Result<String, ManifestError> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let line = text
            .split(char::REPLACEMENT_CHARACTER)
            .next()
            .unwrap_or_default()
            .matches('\n')
            .count()
            + 1;
        return Err(ManifestError {
            place: format!("{file}:{line}"),
            problem: Problem::Encoding(encoding.name()),
        });
    }
    Ok(text.into_owned())
}

/// One Kubernetes object of a document.
#[derive(Clone)]
pub struct Object<'a> {
    pub cursor: Cursor<'a>,
    pub api_version: String,
    pub kind: String,
}

impl Object<'_> {
    pub fn group_kind(&self) -> GroupKind {
        GroupKind::of(&self.api_version, &self.kind)
    }

    pub fn value(&self) -> Value {
        let mut value = self.cursor.value();
        (value["apiVersion"], value["kind"]) =
            (self.api_version.as_str().into(), self.kind.as_str().into());
        value
    }
}

/// The document itself, or the items of a list.
pub fn objects<'a>(document: &Cursor<'a>) -> Result<Vec<Object<'a>>, ManifestError> {
    unpack(document, None)
}

/// The items of a typed list, such as a NodeList, need not say what they are: `implied` does.
fn unpack<'a>(
    cursor: &Cursor<'a>,
    implied: Option<(&str, &str)>,
) -> Result<Vec<Object<'a>>, ManifestError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Head {
        api_version: Option<String>,
        kind: Option<String>,
    }
    let fields = cursor
        .fields()
        .ok_or_else(|| cursor.error(Problem::NotAnObject))?;
    let (head, _) = cursor.read_known::<Head>()?;
    let missing = |wanted| match fields
        .iter()
        .find(|(name, _)| nearest::among(name, [wanted]).is_some())
    {
        Some((_, field)) => field.error(Problem::Misspelt(wanted)),
        None => cursor.at(wanted).error(Problem::Missing),
    };
    let api_version = head
        .api_version
        .or(implied.map(|i| i.0.into()))
        .ok_or_else(|| missing("apiVersion"))?;
    let kind = head
        .kind
        .or(implied.map(|i| i.1.into()))
        .ok_or_else(|| missing("kind"))?;
    let Some(inner) = kind
        .strip_suffix("List")
        .filter(|_| cursor.get("spec").is_none())
    else {
        return Ok(vec![Object {
            cursor: cursor.clone(),
            api_version,
            kind,
        }]);
    };
    let items = cursor
        .get("items")
        .map(|items| items.elements())
        .transpose()?
        .unwrap_or_default();
    let implied = (!inner.is_empty()).then_some((api_version.as_str(), inner));
    Ok(items
        .iter()
        .map(|item| unpack(item, implied))
        .collect::<Result<Vec<_>, _>>()?
        .concat())
}

/// A warning for each field that is written twice.
pub fn overridden(document: &Cursor) -> Vec<String> {
    let warning = |(field, line): &(Cursor, u64)| {
        field.says(format!("it is also on line {line}, which is ignored"))
    };
    document.repeats().iter().map(warning).collect()
}

#[cfg(test)]
mod tests;
