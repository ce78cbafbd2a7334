//! Errors and warnings: which setting, and what to do about it.

use std::fmt;

use super::Role;

/// A part of an `Application`. A dialect maps it back to the field that it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setting {
    /// A key of `conf` or of `spark-defaults.conf`, or one that is missing from both.
    Key(String),
    /// `conf` as a whole.
    Conf,
    Version,
    Resource,
    Language,
    MainClass,
    ProxyUser,
    Template(Role),
    ConfFiles,
    HadoopFiles,
}

/// `message` reads on from the setting's name and a colon.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{setting}: {message}")]
pub struct Problem {
    pub setting: Setting,
    pub message: String,
}

impl Problem {
    pub(super) fn new(setting: Setting, message: impl Into<String>) -> Self {
        Self {
            setting,
            message: message.into(),
        }
    }

    pub(crate) fn of_key(key: &str, message: impl Into<String>) -> Self {
        // A whole `key=value` is sometimes written as a key by mistake.
        let name = key
            .chars()
            .take_while(|c| !c.is_whitespace() && !"=:".contains(*c))
            .take(300);
        Self::new(Setting::Key(name.collect()), message)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Key(key) => key,
            Self::Conf => "the Spark settings",
            Self::Version => "the Spark version",
            Self::Resource => "the main application file",
            Self::Language => "the application's type",
            Self::MainClass => "the main class",
            Self::ProxyUser => "the proxy user",
            Self::Template(Role::Driver) => "the driver's pod template",
            Self::Template(Role::Executor) => "the executors' pod template",
            Self::ConfFiles => "the Spark conf directory",
            Self::HadoopFiles => "the Hadoop conf directory",
        })
    }
}
