//! A place inside an object, written as `.key` and `[index]` steps.

use std::fmt;
use std::str::FromStr;

use serde_json::Value;
use smol_str::SmolStr;

use super::error::ItemError;

#[derive(Clone, Debug, PartialEq, Eq)]
enum Step {
    /// Shared, since a path is copied for each place below it.
    Key(SmolStr),
    Index(usize),
}

/// The default is the object itself, written `.`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path(Vec<Step>);

impl Path {
    /// A path of keys alone, such as `spec.template`.
    pub fn keys(dotted: &str) -> Self {
        Self::default().then(dotted)
    }

    /// This path, followed by dotted keys.
    pub fn then(&self, dotted: &str) -> Self {
        dotted.split('.').fold(self.clone(), Self::key)
    }

    pub fn key(mut self, key: &str) -> Self {
        self.0.push(Step::Key(key.into()));
        self
    }

    pub fn index(mut self, index: usize) -> Self {
        self.0.push(Step::Index(index));
        self
    }

    pub fn parent(&self) -> Self {
        Self(
            self.0
                .split_last()
                .map_or(Vec::new(), |(_, rest)| rest.to_vec()),
        )
    }

    /// The value there, or null.
    pub fn get<'a>(&self, object: &'a Value) -> &'a Value {
        self.0.iter().fold(object, |value, step| match step {
            Step::Key(key) => &value[key.as_str()],
            Step::Index(index) => &value[index],
        })
    }

    pub fn get_mut<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(object, |value, step| match step {
            Step::Key(key) => value.get_mut(key.as_str()),
            Step::Index(index) => value.get_mut(index),
        })
    }
}

impl FromStr for Path {
    type Err = ItemError;

    fn from_str(text: &str) -> Result<Self, ItemError> {
        let error = || ItemError::InvalidPath(text.into());
        let mut path = Self::default();
        if text == "." {
            return Ok(path);
        }
        for part in text.strip_prefix('.').unwrap_or(text).split('.') {
            let mut pieces = part.split('[');
            path = path.key(
                pieces
                    .next()
                    .filter(|key| !key.is_empty() && !key.contains(']'))
                    .ok_or_else(error)?,
            );
            for piece in pieces {
                let digits = piece
                    .strip_suffix(']')
                    .filter(|digits| digits.bytes().all(|b| b.is_ascii_digit()));
                path = path.index(
                    digits
                        .and_then(|digits| digits.parse().ok())
                        .ok_or_else(error)?,
                );
            }
        }
        Ok(path)
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return out.write_str(".");
        }
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(position, step)| match step {
                Step::Key(key) => write!(out, "{}{key}", if position == 0 { "" } else { "." }),
                Step::Index(index) => write!(out, "[{index}]"),
            })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_finds_its_value_or_null() {
        let object = json!({"a": [{"b": 1}]});
        let get = |path: &str| path.parse::<Path>().unwrap().get(&object).clone();
        assert_eq!(
            [get("a[0].b"), get(".a[0].b"), get(".")],
            [json!(1), json!(1), object.clone()]
        );
        assert_eq!(
            [get("a[1]"), get("a.b"), get("a[0][0]")],
            [Value::Null, Value::Null, Value::Null]
        );
    }

    #[test]
    fn a_malformed_path_is_refused() {
        for text in [
            "", "a..b", "a.", "a[-1]", "a[+1]", "a[a10]", "a[1", "a[1]]", "a[]", "[0]", "a[0]b",
        ] {
            assert!(text.parse::<Path>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(muster_api::testing::seeded(1024))]

        #[test]
        fn what_parses_prints_as_the_same_path(text in r"[ab.\[\]01]{0,10}") {
            if let Ok(path) = text.parse::<Path>() {
                prop_assert_eq!(path.to_string().parse().ok(), Some(path));
            }
        }
    }
}
