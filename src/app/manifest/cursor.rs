//! A place in a document, by which an error names file, line and field.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::error::{ManifestError, Problem};
use super::tree::{Content, Tree};

/// A path is copied for each field below it, so long keys would take quadratic memory. Longer paths are cut.
const MAX_PATH: usize = 512;
/// Finding an unknown field searches its siblings, so reporting all of them could take quadratic time.
const MAX_UNKNOWN: usize = 100;

#[derive(Clone)]
pub struct Cursor<'a> {
    file: &'a str,
    path: String,
    tree: &'a Tree,
}

impl<'a> Cursor<'a> {
    pub fn root(file: &'a str, tree: &'a Tree) -> Self {
        Self {
            file,
            path: String::new(),
            tree,
        }
    }

    fn field(&self, name: &str, tree: &'a Tree) -> Self {
        let name = &name[..name.floor_char_boundary(MAX_PATH.saturating_sub(self.path.len()))];
        Self {
            path: if self.path.is_empty() {
                name.into()
            } else {
                format!("{}.{name}", self.path)
            },
            tree,
            ..*self
        }
    }

    fn element(&self, index: usize) -> Option<Self> {
        let Content::List(elements) = &self.tree.content else {
            return None;
        };
        Some(Self {
            path: format!("{}[{index}]", self.path),
            tree: elements.get(index)?,
            ..*self
        })
    }

    pub fn get(&self, name: &str) -> Option<Self> {
        let Content::Map(fields) = &self.tree.content else {
            return None;
        };
        fields
            .iter()
            .find(|(known, _)| known == name)
            .map(|(_, tree)| self.field(name, tree))
    }

    /// The field. If it is missing, the cursor has the field's path and this object's line.
    pub fn at(&self, name: &str) -> Self {
        self.get(name)
            .unwrap_or_else(|| self.field(name, self.tree))
    }

    pub fn fields(&self) -> Option<Vec<(&'a str, Self)>> {
        let Content::Map(fields) = &self.tree.content else {
            return None;
        };
        Some(
            fields
                .iter()
                .map(|(name, tree)| (name.as_str(), self.field(name, tree)))
                .collect(),
        )
    }

    pub fn elements(&self) -> Result<Vec<Self>, ManifestError> {
        match self.tree.content {
            Content::List(_) => Ok((0..).map_while(|index| self.element(index)).collect()),
            _ => Err(self.error(Problem::NotAList)),
        }
    }

    pub fn value(&self) -> Value {
        self.tree.value()
    }

    pub fn scalar(&self) -> Option<&'a Value> {
        let Content::Scalar(value) = &self.tree.content else {
            return None;
        };
        Some(value)
    }

    /// Empty unless the field is text.
    pub fn text(&self, name: &str) -> &'a str {
        self.get(name)
            .and_then(|field| field.scalar()?.as_str())
            .unwrap_or_default()
    }

    /// The fields in it that are written twice, each with the line that it overrides.
    pub fn repeats(&self) -> Vec<(Self, u64)> {
        let fields = self
            .fields()
            .map(|fields| fields.into_iter().map(|field| field.1).collect());
        let inner: Vec<_> = fields
            .or_else(|| {
                (0..)
                    .map_while(|index| self.element(index))
                    .map(Some)
                    .collect()
            })
            .unwrap_or_default();
        self.tree
            .replaces
            .map(|line| (self.clone(), line))
            .into_iter()
            .chain(inner.iter().flat_map(Self::repeats))
            .collect()
    }

    /// Follows the path that a message starts with, such as `spec.sparkConf["a.b"]: ...`, as far as the document has
    /// it.
    pub fn towards(&self, message: &str) -> Self {
        let rest = message.trim_start_matches(['.', '[', ']', '"']);
        let starts = |name: &str| {
            rest.strip_prefix(name)
                .is_some_and(|next| !next.starts_with(char::is_alphanumeric))
        };
        let digits = rest.split(']').next().unwrap_or_default();
        let element = digits
            .parse()
            .ok()
            .and_then(|index| Some((digits, self.element(index)?)));
        let fields = self
            .fields()
            .into_iter()
            .flatten()
            .filter(|(name, _)| starts(name));
        let step = element.or_else(|| fields.max_by_key(|(name, _)| name.len()));
        step.map_or_else(
            || self.clone(),
            |(name, cursor)| cursor.towards(&rest[name.len()..]),
        )
    }

    /// The path from an object that holds this field, such as `spec.queue`.
    pub fn path_below(&self, object: &Self) -> &str {
        let below = self.path.strip_prefix(&object.path).unwrap_or(&self.path);
        below.strip_prefix('.').unwrap_or(below)
    }

    /// `file:line`.
    pub fn line(&self) -> String {
        format!("{}:{}", self.file, self.tree.line)
    }

    pub fn place(&self) -> String {
        format!(
            "{}{}{}",
            self.line(),
            if self.path.is_empty() { "" } else { ": " },
            self.path
        )
    }

    pub fn says(&self, message: impl Display) -> String {
        format!("{}: {message}", self.place())
    }

    pub(super) fn error(&self, problem: Problem) -> ManifestError {
        ManifestError {
            place: self.place(),
            problem,
        }
    }

    fn follow(&self, path: &serde_ignored::Path) -> Option<Self> {
        use serde_ignored::Path;
        match path {
            Path::Root => Some(self.clone()),
            Path::Seq { parent, index } => self.follow(parent)?.element(*index),
            Path::Map { parent, key } => self.follow(parent)?.get(key),
            Path::Some { parent }
            | Path::NewtypeStruct { parent }
            | Path::NewtypeVariant { parent } => self.follow(parent),
        }
    }

    /// Deserializes this value. Also returns the fields that `T` does not have.
    pub fn read_known<T: DeserializeOwned>(&self) -> Result<(T, Vec<Self>), ManifestError> {
        let mut unknown = Vec::new();
        let mut note = |path: serde_ignored::Path| {
            if unknown.len() < MAX_UNKNOWN {
                unknown.extend(self.follow(&path));
            }
        };
        let read = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(
            self.tree.value(),
            &mut note,
        ));
        let value = read.map_err(|error| {
            let step = |cursor: Self, segment: &Segment| match segment {
                Segment::Seq { index } => cursor.element(*index).unwrap_or(cursor),
                Segment::Map { key } => cursor.at(key),
                Segment::Enum { .. } | Segment::Unknown => cursor,
            };
            error
                .path()
                .iter()
                .fold(self.clone(), step)
                .error(Problem::Value(error.into_inner()))
        })?;
        Ok((value, unknown))
    }

    /// Refuses fields that `T` does not have.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, ManifestError> {
        let (value, unknown) = self.read_known()?;
        unknown
            .first()
            .map_or(Ok(value), |field| Err(field.error(Problem::UnknownField)))
    }
}
