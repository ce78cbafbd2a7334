//! Spark settings on their way from the spec, each with the field that a problem with it should name.

use std::collections::BTreeMap;

use muster_api::Labels;

use crate::error::SpecError;
use crate::spark;
use crate::spark::{Files, Problem, Setting};

const SPARK_CONF: &str = "spec.sparkConf";

#[derive(Default)]
pub struct Conf {
    entries: BTreeMap<String, String>,
    /// The settings of `spark-defaults.conf`, which `entries` override.
    defaults: BTreeMap<String, String>,
    /// For each key, the field that set it, or else the one that could have. Keys of `sparkConf` have none.
    fields: BTreeMap<String, String>,
}

impl Conf {
    pub fn over(conf_files: &Files) -> Self {
        // A file that cannot be read is reported by the submission.
        Self {
            defaults: spark::defaults(conf_files).unwrap_or_default(),
            ..Self::default()
        }
    }

    /// What the driver would see.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.entries
            .get(key)
            .or(self.defaults.get(key))
            .map(|value| value.trim())
            .filter(|value| !value.is_empty())
    }

    /// The settings of `spark-defaults.conf`.
    pub fn defaults(&self) -> &BTreeMap<String, String> {
        &self.defaults
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries
            .keys()
            .chain(self.defaults.keys())
            .map(String::as_str)
    }

    pub fn set(&mut self, field: &str, key: &str, value: impl ToString) {
        self.entries.insert(key.to_owned(), value.to_string());
        self.fields.insert(key.to_owned(), field.to_owned());
    }

    /// For a field that may be left out.
    pub fn set_if_given(&mut self, field: &str, key: &str, value: Option<impl ToString>) {
        match value
            .map(|value| value.to_string())
            .filter(|value| !value.is_empty())
        {
            Some(value) => self.set(field, key, value),
            None if self.get(key).is_none() => {
                drop(self.fields.insert(key.to_owned(), field.to_owned()))
            }
            None => {}
        }
    }

    pub fn default_to(&mut self, field: &str, key: &str, value: impl ToString) {
        if self.get(key).is_none() {
            self.set(field, key, value);
        }
    }

    /// One setting for each entry of a map.
    pub fn set_each<'a>(
        &mut self,
        field: &str,
        prefix: &str,
        map: impl IntoIterator<Item = (&'a String, &'a String)>,
    ) {
        for (name, value) in map {
            self.set(
                &format!("{field}[{name:?}]"),
                &format!("{prefix}{name}"),
                value,
            );
        }
    }

    pub fn add_spark_conf(&mut self, spark_conf: &Labels) {
        self.fields.retain(|key, _| !spark_conf.contains_key(key));
        self.entries.extend(spark_conf.clone());
    }

    pub fn take_entries(&mut self) -> BTreeMap<String, String> {
        self.defaults
            .retain(|key, _| !self.entries.contains_key(key));
        std::mem::take(&mut self.entries)
    }

    /// Rewrites a problem so that it names the manifest's fields instead of Spark's keys.
    pub fn explain(&self, problem: &Problem) -> SpecError {
        let field = match &problem.setting {
            Setting::Key(key) => match self.fields.get(key) {
                Some(field) => field.clone(),
                None if self.defaults.contains_key(key) => {
                    format!("spec.sparkConfigMap: {key} in spark-defaults.conf")
                }
                None => format!("{SPARK_CONF}[{key:?}]"),
            },
            Setting::Conf => SPARK_CONF.into(),
            Setting::Version => "spec.sparkVersion".into(),
            Setting::Resource => "spec.mainApplicationFile".into(),
            Setting::Language => "spec.type".into(),
            Setting::MainClass => "spec.mainClass".into(),
            Setting::ProxyUser => "spec.proxyUser".into(),
            Setting::Template(role) => format!("spec.{role}.template"),
            Setting::ConfFiles => "spec.sparkConfigMap".into(),
            Setting::HadoopFiles => "spec.hadoopConfigMap".into(),
        };
        let in_own_words = |word: &str| {
            let key = word.trim_end_matches([',', ';']);
            self.fields
                .get(key)
                .map_or(word.to_owned(), |field| word.replace(key, field))
        };
        let message = Vec::from_iter(problem.message.split(' ').map(in_own_words)).join(" ");
        SpecError::Spark {
            field,
            problem: Problem {
                setting: problem.setting.clone(),
                message,
            },
        }
    }
}
