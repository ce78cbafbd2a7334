//! The group and kind of an object.

use std::fmt;
use std::str::FromStr;

use smol_str::SmolStr;

use crate::error::ParseError;

/// A kind in any version. It is written as kubectl does: `Service`, `Job.batch`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    pub group: SmolStr,
    pub kind: SmolStr,
}

impl GroupKind {
    pub const POD: Self = Self::fixed("", "Pod");

    pub const fn fixed(group: &'static str, kind: &'static str) -> Self {
        Self {
            group: SmolStr::new_static(group),
            kind: SmolStr::new_static(kind),
        }
    }

    pub fn of(api_version: &str, kind: &str) -> Self {
        Self {
            group: api_version
                .split_once('/')
                .map_or("", |(group, _)| group)
                .into(),
            kind: kind.into(),
        }
    }

    pub fn names(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}{}{}",
            self.kind,
            if self.group.is_empty() { "" } else { "." },
            self.group
        )
    }
}

impl FromStr for GroupKind {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (kind, group) = text.split_once('.').unwrap_or((text, ""));
        let is_kind = kind.starts_with(|c: char| c.is_ascii_uppercase())
            && kind.chars().all(|c| c.is_ascii_alphanumeric());
        if is_kind
            && group
                .chars()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || ".-".contains(c))
        {
            Ok(Self {
                group: group.into(),
                kind: kind.into(),
            })
        } else {
            Err(ParseError::GroupKind)
        }
    }
}
