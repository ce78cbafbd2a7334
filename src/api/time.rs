//! Instants and durations, in whole milliseconds. Arithmetic saturates, so no input can overflow it.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::error::ParseError;

/// The ends of what can be written, in the years -9999 and 9999.
const FIRST: i64 = -377_705_023_201_000;
const LAST: i64 = 253_402_207_200_000;

/// An instant, written as RFC 3339.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "String", into = "String")]
pub struct Time(i64);

/// A duration, written like `90s`, `1h30m` or `2d`. Never negative.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(try_from = "String", into = "String")]
pub struct Span(i64);

impl Time {
    pub fn whole_seconds(self) -> Self {
        Self(self.0 - self.0.rem_euclid(1000))
    }

    /// The last midnight in UTC.
    pub fn whole_days(self) -> Self {
        Self(self.0 - self.0.rem_euclid(86_400_000))
    }

    pub fn before(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0.clamp(FIRST, LAST)).unwrap_or_default()
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_millisecond().min(LAST))
    }
}

impl Span {
    pub const ZERO: Self = Self(0);

    pub const fn millis(millis: i64) -> Self {
        Self(if millis < 0 { 0 } else { millis })
    }

    pub const fn seconds(seconds: i64) -> Self {
        Self::millis(seconds.saturating_mul(1000))
    }

    pub const fn as_millis(self) -> i64 {
        self.0
    }

    pub const fn divided_by(self, divisor: i64) -> Self {
        Self(self.0 / divisor)
    }

    pub fn times(self, factor: u32) -> Self {
        Self(self.0.saturating_mul(factor.into()))
    }

    /// For predictions, which need not be exact.
    pub fn scaled(self, factor: f64) -> Self {
        Self::millis((self.0 as f64 * factor) as i64)
    }

    pub fn as_hours(self) -> f64 {
        self.0 as f64 / 3_600_000.0
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub for Time {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span::millis(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(out)
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for Time {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse::<Timestamp>()
            .map(Self::from)
            .map_err(|_| ParseError::Time(text))
    }
}

impl fmt::Display for Span {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{:#}", SignedDuration::from_millis(self.0)).replace(' ', ""))
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        span.to_string()
    }
}

impl FromStr for Span {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let duration = text
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        match duration {
            Ok(duration) if !duration.is_negative() => {
                Ok(Self(duration.as_millis().try_into().unwrap_or(i64::MAX)))
            }
            _ => Err(ParseError::Span(text.into())),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let whole = "([0-9]{1,5}d)?([0-9]{1,6}h)?([0-9]{1,8}m)?([0-9]{1,9}s)?([0-9]{1,12}ms)?";
        json_schema!({"type": "string", "minLength": 2, "pattern": format!(r"^({whole}|[0-9]{{1,6}}\.[0-9]{{1,6}}[hms])$")})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_and_print_as_in_kubernetes() {
        for (text, printed) in [
            ("90s", "1m30s"),
            ("1.5h", "1h30m"),
            ("2d", "48h"),
            ("500ms", "500ms"),
            ("0s", "0s"),
        ] {
            assert_eq!(text.parse::<Span>().unwrap().to_string(), printed);
        }
        for text in ["", "10", "-5m", "1 month", "soon"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_far_future_is_still_a_time() {
        let far = Time::default() + Span::seconds(i64::MAX).times(u32::MAX);
        assert_eq!(far.to_string(), "9999-12-30T22:00:00Z");
        assert_eq!(
            Time::from(Timestamp::MAX),
            Time::try_from(far.to_string()).unwrap()
        );
        assert_eq!(
            Time::default().before(Span::seconds(i64::MAX)).timestamp(),
            Timestamp::MIN
        );
    }
}
