//! Why a request to the API server, or a read that is made of several, has failed.

use std::error::Error;
use std::time::Duration;

use muster_api::ReadError;

use crate::app::options::AllowKindError;

/// A request that was not carried out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status. `None` if no usable answer came.
    pub code: Option<u16>,
    pub message: String,
}

impl ApiError {
    /// From an error of the client or of the connection.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        Self {
            code: status(error).map(|status| status.code),
            message: explain(error),
        }
    }

    pub fn timeout(after: Duration) -> Self {
        Self {
            code: None,
            message: format!("no answer within {after:?}"),
        }
    }

    /// Whether the same request may succeed later. Any other error is permanent, and a retry would only add load.
    pub fn is_transient(&self) -> bool {
        self.code.is_none_or(|code| code == 429 || code >= 500)
    }
}

/// Awaits a call of kube's client, which has no deadline of its own.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, ApiError> {
    let answer = tokio::time::timeout(limit, call)
        .await
        .map_err(|_| ApiError::timeout(limit))?;
    answer.map_err(|error| ApiError::of(&error))
}

fn status<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a kube::core::Status> {
    let mut chain = std::iter::successors(Some(error), |&cause| cause.source());
    match chain.find_map(<dyn Error>::downcast_ref)? {
        kube::Error::Api(status) => Some(status),
        _ => None,
    }
}

/// An error with its causes, or just the API server's words.
pub fn explain(error: &(dyn Error + 'static)) -> String {
    if let Some(status) = status(error) {
        return status.message.clone();
    }
    let causes =
        std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string);
    let words = causes.fold(error.to_string(), |words, cause| {
        if words.contains(&cause) {
            words
        } else {
            format!("{words}: {cause}")
        }
    });
    // A YAML parser goes on to quote the file, which may hold credentials.
    words.lines().next().unwrap_or_default().to_owned()
}

/// Why some of the cluster's state could not be read for a report.
#[derive(Clone, Debug, thiserror::Error)]
pub enum FetchError {
    #[error("the cluster has no Queues: Muster is not installed; see muster doctor")]
    NotInstalled,
    #[error("you may not list {0} in the whole cluster")]
    Forbidden(String),
    #[error("cannot list {what}: {cause}")]
    List { what: String, cause: ApiError },
    #[error("cannot read the CRDs: {0}")]
    Definitions(ApiError),
    #[error(transparent)]
    Request(#[from] ApiError),
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    /// The flags of the controller's Deployment are invalid.
    #[error(transparent)]
    ControllerFlags(#[from] AllowKindError),
}

impl FetchError {
    /// For a list in the whole cluster.
    pub fn unlisted(what: &str, cause: ApiError) -> Self {
        match cause.code {
            Some(403) => Self::Forbidden(what.into()),
            _ => Self::List {
                what: what.into(),
                cause,
            },
        }
    }
}
