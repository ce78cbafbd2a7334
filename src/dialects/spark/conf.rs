//! The settings on their way to `spark.properties`, read as Spark reads them, and the warnings so far.

use std::collections::BTreeMap;
use std::ops::{Bound, RangeInclusive};

use muster_api::Quantity;

use super::version::Release;
use super::{Problem, Setting};

/// Spark keeps counts in a Java `int`.
pub const MAX_COUNT: u32 = i32::MAX as u32;

#[derive(Default)]
pub struct Conf {
    entries: BTreeMap<String, String>,
    pub release: Release,
    pub warnings: Vec<Problem>,
}

impl Conf {
    pub fn layered(mut defaults: BTreeMap<String, String>, own: &BTreeMap<String, String>) -> Self {
        let is_sparks = |key: &String| key.starts_with("spark.");
        let (mut conf, lines) = (Self::default(), defaults.len());
        defaults.retain(|key, _| is_sparks(key));
        if defaults.len() < lines {
            // Not by name: such a "key" is often the second line of a value.
            let message =
                "the keys of spark-defaults.conf that do not start with \"spark.\" are ignored";
            conf.warnings
                .push(Problem::new(Setting::ConfFiles, message));
        }
        conf.entries = defaults;
        for (key, value) in own {
            if is_sparks(key) {
                conf.set(key, value);
            } else {
                conf.warn(key, "it is ignored, as it does not start with \"spark.\"");
            }
        }
        conf
    }

    pub fn entries(&self) -> &BTreeMap<String, String> {
        &self.entries
    }

    pub fn warn(&mut self, key: &str, message: impl Into<String>) {
        self.warnings.push(Problem::of_key(key, message));
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.entries.insert(key.to_owned(), value.to_string());
    }

    pub fn default_to(&mut self, key: &str, value: impl ToString) {
        if self.text(key).is_none_or(str::is_empty) {
            self.set(key, value);
        }
    }

    /// Sets what is not the user's to choose.
    pub fn force(&mut self, key: &str, value: impl ToString) {
        let value = value.to_string();
        if self.text(key).is_some_and(|theirs| theirs != value) {
            self.warn(key, "it is ignored, as Muster sets it");
        }
        self.set(key, value);
    }

    pub fn remove(&mut self, key: &str) -> bool {
        self.entries.remove(key).is_some()
    }

    /// Takes out the entries whose keys have one of these starts.
    pub fn split_off(&mut self, starts: &[String]) -> Self {
        let is_taken = |key: &String, _: &mut String| starts.iter().any(|at| key.starts_with(at));
        Self {
            entries: self.entries.extract_if(.., is_taken).collect(),
            release: self.release,
            warnings: Vec::new(),
        }
    }

    /// Trimmed, as the driver will trim it.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.entries.get(key).map(|value| value.trim())
    }

    /// For a name or a path, where empty text says nothing.
    pub fn word(&self, key: &str) -> Option<&str> {
        self.text(key).filter(|text| !text.is_empty())
    }

    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> {
        self.text(key)
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|element| !element.is_empty())
    }

    /// The entries whose keys start with `prefix`, by the rest of the key.
    pub fn under(&self, prefix: &str) -> Vec<(&str, &str)> {
        let from = self
            .entries
            .range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map_while(|(key, value)| Some((key.strip_prefix(prefix)?, value.as_str())))
            .collect()
    }

    /// `wanted` says what `read` accepts.
    pub fn parsed<T>(
        &self,
        key: &str,
        wanted: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Problem> {
        let refusal = || Problem::of_key(key, format!("it must be {wanted}"));
        self.text(key)
            .map(|text| read(text).ok_or_else(refusal))
            .transpose()
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>, Problem> {
        self.parsed(key, "true or false", |text| {
            text.to_ascii_lowercase().parse().ok()
        })
    }

    pub fn is_on(&self, key: &str) -> Result<bool, Problem> {
        Ok(self.flag(key)? == Some(true))
    }

    pub fn number(&self, key: &str, range: RangeInclusive<u32>) -> Result<Option<u32>, Problem> {
        let wanted = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(key, &wanted, |text| {
            text.parse().ok().filter(|number| range.contains(number))
        })
    }

    pub fn quantity(&self, key: &str) -> Result<Option<Quantity>, Problem> {
        self.parsed(
            key,
            "a Kubernetes quantity, such as 2, 500m or 4Gi",
            |text| text.parse().ok(),
        )
    }

    pub fn one_of(
        &self,
        key: &str,
        words: &[&'static str],
    ) -> Result<Option<&'static str>, Problem> {
        self.parsed(key, &format!("one of {}", words.join(", ")), |text| {
            words.iter().copied().find(|w| *w == text)
        })
    }

    /// Whether a key is set that this release reads. One that it does not read is reported.
    pub fn has_since(&mut self, key: &str, first: Release) -> bool {
        let is_set = self.entries.contains_key(key);
        if is_set && self.release < first {
            self.warn(
                key,
                "it is ignored, as this version of Spark does not have it",
            );
        }
        is_set && self.release >= first
    }

    /// Both values, or neither.
    pub fn pair(&self, first: &str, second: &str) -> Result<Option<(&str, &str)>, Problem> {
        match (self.word(first), self.word(second)) {
            (Some(_), None) => Err(Problem::of_key(first, format!("it needs {second} too"))),
            (None, Some(_)) => Err(Problem::of_key(second, format!("it needs {first} too"))),
            (first, second) => Ok(first.zip(second)),
        }
    }
}
