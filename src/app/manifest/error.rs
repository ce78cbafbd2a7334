//! Why a file cannot be read as manifests.

use std::io;

/// The largest size of one file, in MiB.
pub const MAX_FILE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {name}: {cause}")]
    Unreadable { name: String, cause: io::Error },
    #[error("{0} is larger than the limit of {MAX_FILE} MiB")]
    TooLarge(String),
    #[error(transparent)]
    Invalid(#[from] ManifestError),
}

#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ManifestError {
    /// The file, and as far as they are known, the line and the field.
    pub place: String,
    pub problem: Problem,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("this is not {0} text; save the file as UTF-8")]
    Encoding(&'static str),
    /// Holds the YAML parser's message.
    #[error("{0}")]
    Syntax(String),
    #[error("it is nested more than {0} levels deep")]
    TooDeep(usize),
    #[error("its aliases stand for more than the limit of {0} MiB of text")]
    AliasedText(usize),
    #[error("its aliases stand for more than the limit of {0} values")]
    AliasedValues(usize),
    #[error("expected an object with an apiVersion and a kind")]
    NotAnObject,
    #[error("expected a list")]
    NotAList,
    #[error("is missing")]
    Missing,
    #[error("unknown field")]
    UnknownField,
    #[error("unknown field; did you mean {0}?")]
    Misspelt(&'static str),
    #[error(transparent)]
    Value(serde_json::Error),
    #[error("{api_version} has no {kind}{}", meant.as_ref().map(|meant| format!("; did you mean {meant}?")).unwrap_or_default())]
    UnknownKind {
        api_version: String,
        kind: String,
        meant: Option<String>,
    },
}
