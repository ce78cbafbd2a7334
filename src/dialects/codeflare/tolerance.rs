//! The fault-tolerance annotations. One that cannot be read gives its default, and a warning.

use muster_api::{ExitCodes, Labels, ParseError, Span};

pub const PREFIX: &str = "workload.codeflare.dev.appwrapper/";
const DAY: Span = Span::seconds(24 * 3600);
const WEEK: Span = Span::seconds(7 * 24 * 3600);

#[derive(Debug, PartialEq)]
pub struct Tolerance {
    pub admission: Span,
    /// `None` unless it is given, as `muster.dev/start-timeout` may set it too.
    pub warmup: Option<Span>,
    pub failure: Span,
    pub retry_pause: Span,
    pub retry_limit: i32,
    pub forceful_deletion: Span,
    pub deletion_on_failure: Span,
    pub success_ttl: Span,
    pub exit_codes: ExitCodes,
}

#[derive(Debug, thiserror::Error)]
enum AnnotationError {
    #[error(transparent)]
    Parse(#[from] ParseError),
    #[error("{0:?} is not above 0 and within 168h")]
    TtlOutOfRange(String),
    #[error("it is not one of the AppWrapper's annotations")]
    Unknown,
}

/// Go also takes a bare 0, and a sign.
fn duration(text: &str) -> Result<Span, ParseError> {
    match text.strip_prefix('-') {
        _ if text == "0" => Ok(Span::ZERO),
        Some(size) => size.parse::<Span>().map(|_| Span::ZERO),
        None => text.parse(),
    }
}

fn number(text: &str) -> Result<i32, ParseError> {
    text.trim()
        .parse()
        .map_err(|_| ParseError::Integer(text.into()))
}

/// Keeps the good codes, even if one is bad.
fn add_codes(codes: &mut Vec<i32>, text: &str) -> Result<(), ParseError> {
    let read = || {
        text.split(',')
            .filter(|token| !token.trim().is_empty())
            .map(number)
    };
    codes.extend(read().flatten());
    read().try_for_each(|code| code.map(drop))
}

impl Tolerance {
    pub fn read(annotations: &Labels, warnings: &mut Vec<String>) -> Self {
        let mut this = Self {
            admission: Span::seconds(60),
            warmup: None,
            failure: Span::seconds(60),
            retry_pause: Span::seconds(90),
            retry_limit: 3,
            forceful_deletion: Span::seconds(600),
            deletion_on_failure: Span::ZERO,
            success_ttl: WEEK,
            exit_codes: ExitCodes::default(),
        };
        for (key, text) in annotations {
            if let Some(Err(cause)) = key
                .strip_prefix(PREFIX)
                .map(|name| this.set(name, text.trim()))
            {
                warnings.push(format!("{key}: {cause}, and is ignored"));
            }
        }
        this
    }

    fn set(&mut self, name: &str, text: &str) -> Result<(), AnnotationError> {
        let grace = || duration(text).map(|span| span.min(DAY));
        match name {
            "admissionGracePeriodDuration" => self.admission = grace()?,
            "warmupGracePeriodDuration" => self.warmup = Some(grace()?),
            "failureGracePeriodDuration" => self.failure = grace()?,
            "retryPausePeriodDuration" => self.retry_pause = grace()?,
            "forcefulDeletionGracePeriodDuration" => self.forceful_deletion = grace()?,
            "deletionOnFailureGracePeriodDuration" => self.deletion_on_failure = grace()?,
            "retryLimit" => self.retry_limit = number(text)?.max(0),
            "successTTLDuration" => match duration(text)? {
                ttl if Span::ZERO < ttl && ttl <= WEEK => self.success_ttl = ttl,
                _ => return Err(AnnotationError::TtlOutOfRange(text.into())),
            },
            "terminalExitCodes" => add_codes(&mut self.exit_codes.terminal, text)?,
            "retryableExitCodes" => add_codes(&mut self.exit_codes.retryable, text)?,
            _ => return Err(AnnotationError::Unknown),
        }
        Ok(())
    }
}
