//! The API server's reply to a request. `Reply::error` is the one place that tells permanent failures from transient.

use muster_workload::view::Raw;

#[derive(Debug)]
pub enum Reply {
    Done {
        body: String,
        warnings: Vec<String>,
    },
    Refused {
        code: u16,
        message: String,
    },
    /// No answer came, so the request may or may not have been carried out.
    Lost(String),
}

/// Why a request failed, with the words of the API server or the client.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum RequestError<'a> {
    /// The same request will fail again until someone changes the object or the cluster.
    #[error("{1}")]
    Permanent(Permanent, &'a str),
    /// The same request may succeed later.
    #[error("{1}")]
    Transient(Transient, &'a str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permanent {
    BadRequest,
    Forbidden,
    NotFound,
    TooLarge,
    Invalid,
    /// The resource does not take this method or content type.
    Unsupported,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transient {
    /// The object already exists, or has changed since it was read.
    Conflict,
    Throttled,
    /// A 403 from a ResourceQuota that is used up.
    QuotaExceeded,
    /// A 403 because a namespace, a quota or a service account is being set up or removed.
    ForbiddenForNow,
    /// A 5xx from a webhook or from etcd's size limit, after which the request is known not to have been carried out.
    ServerRefused,
    /// No answer, or any other 5xx. The request may have been carried out.
    OutcomeUnknown,
    /// A 401, or a status that has no meaning for Muster's requests.
    UnexpectedStatus,
}

/// Parts of the messages of a 403 that goes away by itself.
const FORBIDDEN_FOR_NOW: [&str; 5] = [
    "status unknown for quota",
    "error looking up service account",
    "being terminated",
    "is terminating",
    "not yet ready",
];

impl Reply {
    pub fn error(&self) -> Option<RequestError<'_>> {
        let (code, message) = match self {
            Self::Done { .. } => return None,
            Self::Lost(message) => {
                return Some(RequestError::Transient(Transient::OutcomeUnknown, message));
            }
            Self::Refused { code, message } => (*code, message.as_str()),
        };
        let permanent = |cause| RequestError::Permanent(cause, message);
        let transient = |cause| RequestError::Transient(cause, message);
        Some(match code {
            400 => permanent(Permanent::BadRequest),
            403 if message.contains("exceeded quota") => transient(Transient::QuotaExceeded),
            403 if FORBIDDEN_FOR_NOW.iter().any(|view| message.contains(view)) => {
                transient(Transient::ForbiddenForNow)
            }
            403 => permanent(Permanent::Forbidden),
            404 => permanent(Permanent::NotFound),
            405 | 415 => permanent(Permanent::Unsupported),
            409 => transient(Transient::Conflict),
            413 => permanent(Permanent::TooLarge),
            422 => permanent(Permanent::Invalid),
            429 => transient(Transient::Throttled),
            500.. if self.is_too_large() || message.contains("webhook") => {
                transient(Transient::ServerRefused)
            }
            500.. => transient(Transient::OutcomeUnknown),
            _ => transient(Transient::UnexpectedStatus),
        })
    }

    /// The error, if it is an objection to the request that a user should hear of. Lost races, throttling and unknown
    /// outcomes are routine, and are only retried.
    pub fn objection(&self) -> Option<RequestError<'_>> {
        self.error().filter(|error| {
            !matches!(
                error,
                RequestError::Permanent(Permanent::NotFound, _)
                    | RequestError::Transient(
                        Transient::Conflict | Transient::Throttled | Transient::OutcomeUnknown,
                        _
                    )
            )
        })
    }

    pub fn is_not_found(&self) -> bool {
        matches!(
            self.error(),
            Some(RequestError::Permanent(Permanent::NotFound, _))
        )
    }

    pub fn is_conflict(&self) -> bool {
        matches!(
            self.error(),
            Some(RequestError::Transient(Transient::Conflict, _))
        )
    }

    pub fn is_outcome_unknown(&self) -> bool {
        matches!(
            self.error(),
            Some(RequestError::Transient(Transient::OutcomeUnknown, _))
        )
    }

    /// Whether the API server was too busy for the request, or may never have seen it.
    pub fn is_throttled_or_unknown(&self) -> bool {
        matches!(
            self.error(),
            Some(RequestError::Transient(
                Transient::Throttled | Transient::OutcomeUnknown,
                _
            ))
        )
    }

    /// etcd's size limits reach a client as a 500, so the code alone does not tell.
    pub fn is_too_large(&self) -> bool {
        matches!(self, Self::Refused { code, message }
            if *code == 413 || message.contains("request is too large") || message.contains("message larger than max"))
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Done { .. } => Some(200),
            Self::Refused { code, .. } => Some(*code),
            Self::Lost(_) => None,
        }
    }

    pub fn object(&self) -> Option<Raw> {
        let Self::Done { body, .. } = self else {
            return None;
        };
        Raw::parse(body).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(code: u16, message: &str) -> Reply {
        Reply::Refused {
            code,
            message: message.into(),
        }
    }

    #[test]
    fn a_403_is_permanent_unless_its_cause_goes_away_by_itself() {
        let is_permanent = |message| {
            matches!(
                refused(403, message).error(),
                Some(RequestError::Permanent(..))
            )
        };
        assert!(is_permanent("violates PodSecurity"));
        assert!(
            !is_permanent("exceeded quota: compute")
                && !is_permanent("namespace a is being terminated")
        );
    }

    #[test]
    fn a_5xx_leaves_the_outcome_unknown_unless_a_webhook_or_a_size_limit_refused() {
        for reply in [Reply::Lost(String::new()), refused(504, "timeout")] {
            assert!(reply.is_outcome_unknown() && reply.objection().is_none());
        }
        for message in ["failed calling webhook", "etcdserver: request is too large"] {
            assert_eq!(
                refused(500, message).objection().unwrap().to_string(),
                message
            );
        }
    }
}
