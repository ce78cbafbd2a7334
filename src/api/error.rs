//! What can be wrong with a user's text or JSON. Each error follows from the input alone, so a retry cannot help.

use crate::names::quoted;

/// Text that is not the value that was asked for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ParseError {
    #[error("{0:?} is not a quantity: write a number that is not negative, such as 2, 500m or 4Gi")]
    Quantity(String),
    #[error("{} is not a time such as 2026-01-31T12:00:00Z", quoted(.0))]
    Time(String),
    #[error("{} is not a duration such as 90s, 1h30m or 2d", quoted(.0))]
    Span(String),
    #[error("{} is not a whole number", quoted(.0))]
    Integer(String),
    #[error("{} is neither true nor false", quoted(.0))]
    Boolean(String),
    #[error("{0:?} is none of key, !key, key=value, key!=value, key in (a,b), key notin (a,b)")]
    SelectorTerm(String),
    #[error("write Kind.group, such as Report.example.com, or a core kind such as ServiceAccount")]
    GroupKind,
    #[error("after =, write the kind's plural as `kubectl api-resources` shows it")]
    Plural,
}

/// A free-form object that cannot be used as a tree.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum TemplateError {
    #[error("it is nested more than {limit} levels deep")]
    TooDeep { limit: usize },
    #[error("it is not an object")]
    NotAnObject,
}

/// A field of an object that does not have the expected type.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{path}: {cause}")]
pub struct ReadError {
    pub path: String,
    pub cause: ReadCause,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReadCause {
    #[error("it must be {expected}")]
    WrongType { expected: String },
    /// serde's own message, which may quote the value.
    #[error("{0}")]
    Serde(String),
}

impl ReadError {
    /// The same error without a value of the wrong type, for fields that may hold a credential.
    pub fn without_value(self) -> Self {
        let ReadCause::Serde(message) = &self.cause else {
            return self;
        };
        match message
            .strip_prefix("invalid type: ")
            .and_then(|rest| rest.rsplit_once(", expected "))
        {
            Some((_, expected)) => Self {
                cause: ReadCause::WrongType {
                    expected: expected.into(),
                },
                ..self
            },
            None => self,
        }
    }
}
