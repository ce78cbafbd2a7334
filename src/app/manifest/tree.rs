//! YAML as a tree that knows its lines, since a document's type is known only once its `kind` has been read.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::de::{self, MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

pub struct Tree {
    pub(super) line: u64,
    /// The line of an earlier field of the same name, whose place it has taken.
    pub(super) replaces: Option<u64>,
    pub(super) content: Content,
    /// Where in the text it is written, and where its name is, if it is a field.
    offsets: [Option<u32>; 2],
}

fn offset<T>(spanned: &Spanned<T>) -> Option<u32> {
    spanned.defined.span().byte_offset()?.try_into().ok()
}

/// The word that the parser took for a boolean, if kubectl takes it for text: `yes`, `Yes` and `YES` are booleans,
/// and `yEs` is not.
fn mixed_case(text: &str, offset: Option<u32>) -> Option<&str> {
    let word = text
        .get(offset? as usize..)?
        .split(|c: char| !c.is_ascii_alphabetic())
        .next()?;
    let has_late_capital = word
        .bytes()
        .skip(1)
        .any(|letter| letter.is_ascii_uppercase());
    (has_late_capital && word.bytes().any(|letter| letter.is_ascii_lowercase())).then_some(word)
}

pub(super) enum Content {
    Scalar(Value),
    List(Vec<Tree>),
    /// Without null fields, which Kubernetes reads as absent.
    Map(Vec<(String, Tree)>),
}

impl Tree {
    pub(super) fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar(Value::Null))
    }

    /// Completes a tree that was parsed from `text`. `lines` is the number of lines before `text` in its file.
    pub(super) fn finish(&mut self, text: &str, lines: u64) {
        (self.line, self.replaces) = (self.line + lines, self.replaces.map(|line| line + lines));
        match &mut self.content {
            Content::Scalar(value) => {
                if value.is_boolean()
                    && let Some(word) = mixed_case(text, self.offsets[0])
                {
                    *value = word.into();
                }
            }
            Content::List(elements) => elements
                .iter_mut()
                .for_each(|element| element.finish(text, lines)),
            Content::Map(fields) => {
                for (name, field) in fields {
                    if matches!(name.as_str(), "true" | "false")
                        && let Some(word) = mixed_case(text, field.offsets[1])
                    {
                        *name = word.into();
                    }
                    field.finish(text, lines);
                }
            }
        }
    }

    pub(super) fn value(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(elements) => elements.iter().map(Self::value).collect(),
            Content::Map(fields) => fields
                .iter()
                .map(|(name, field)| (name.clone(), field.value()))
                .collect(),
        }
    }
}

impl From<Spanned<Content>> for Tree {
    fn from(spanned: Spanned<Content>) -> Self {
        Self {
            line: spanned.referenced.line(),
            replaces: None,
            offsets: [offset(&spanned), None],
            content: spanned.value,
        }
    }
}

struct AnyContent;

impl<'de> de::Visitor<'de> for AnyContent {
    type Value = Content;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Content, E> {
        // kubectl sends 2.0 as 2.
        let whole = value as i64;
        Ok(Content::Scalar(if whole as f64 == value {
            whole.into()
        } else {
            value.into()
        }))
    }

    fn visit_str<E>(self, value: &str) -> Result<Content, E> {
        Ok(Content::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        let mut elements = Vec::new();
        while let Some(element) = access.next_element::<Spanned<Content>>()? {
            elements.push(element.into());
        }
        Ok(Content::List(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Content, A::Error> {
        // kubectl's rules, and not YAML's: a merge or a second field replaces whatever stands before it.
        let (mut fields, mut lines) = (Vec::new(), BTreeMap::new());
        while let Some((key, value)) = access.next_entry::<Spanned<Content>, Spanned<Content>>()? {
            let (offsets, content) = ([offset(&value), offset(&key)], value.value);
            let (line, name) = match key.value {
                Content::Scalar(Value::String(name)) => (key.referenced.line(), name),
                Content::Scalar(other) if !other.is_null() => {
                    (key.referenced.line(), other.to_string())
                }
                _ => {
                    return Err(de::Error::custom(
                        "a field's name must be text; is this a template with {{ }} in it?",
                    ));
                }
            };
            if name == "<<" {
                fields.extend(
                    merged(content)
                        .ok_or_else(|| de::Error::custom("<< takes a map, or a list of maps"))?,
                );
            } else {
                fields.push((
                    name.clone(),
                    Tree {
                        line,
                        replaces: lines.insert(name, line),
                        content,
                        offsets,
                    },
                ));
            }
        }
        let mut seen = BTreeSet::new();
        fields.reverse();
        fields.retain(|(name, field)| seen.insert(name.clone()) && !field.is_null());
        fields.reverse();
        Ok(Content::Map(fields))
    }
}

/// Of a list of maps, the first comes last, so that it wins.
fn merged(content: Content) -> Option<Vec<(String, Tree)>> {
    match content {
        Content::Map(fields) => Some(fields),
        Content::List(maps) => {
            let maps: Option<Vec<_>> = maps
                .into_iter()
                .rev()
                .map(|map| merged(map.content))
                .collect();
            Some(maps?.into_iter().flatten().collect())
        }
        Content::Scalar(_) => None,
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyContent)
    }
}
