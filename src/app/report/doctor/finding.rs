//! The result of one check.

use serde::Serialize;

use crate::app::api_error::FetchError;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verdict {
    Ok,
    Unchecked,
    /// The administrator may have intended it.
    Warning,
    Problem,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub message: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remedy: String,
}

pub fn finding(verdict: Verdict, message: impl Into<String>, remedy: impl Into<String>) -> Finding {
    Finding {
        check: "",
        verdict,
        message: message.into(),
        remedy: remedy.into(),
    }
}

pub fn or_ok(found: impl IntoIterator<Item = Finding>, message: impl Into<String>) -> Vec<Finding> {
    let found = Vec::from_iter(found);
    if found.is_empty() {
        vec![finding(Verdict::Ok, message, "")]
    } else {
        found
    }
}

/// The first few, and how many more there are.
pub fn some_of<T: ToString>(all: impl IntoIterator<Item = T>) -> String {
    let all = Vec::from_iter(all.into_iter().map(|one| one.to_string()));
    match all.split_at_checked(5) {
        Some((first, rest)) if !rest.is_empty() => {
            format!("{} and {} more", first.join(", "), rest.len())
        }
        _ => all.join(", "),
    }
}

/// Why a check cannot be made.
#[derive(Debug, thiserror::Error)]
pub enum Unchecked {
    #[error(transparent)]
    Unread(FetchError),
    #[error("{0}, so the default flags are assumed")]
    DeploymentUnread(FetchError),
    #[error(
        "it has no Deployment, so it runs outside the cluster if at all; the default flags are assumed"
    )]
    NoDeployment,
    #[error("without a Deployment, its account is not known")]
    NoAccount,
    #[error("it runs with --no-leader-election")]
    NoElection,
    #[error("no API is served")]
    NoApi,
}

impl From<&FetchError> for Unchecked {
    fn from(error: &FetchError) -> Self {
        Self::Unread(error.clone())
    }
}

pub type Outcome = Result<Vec<Finding>, Unchecked>;
