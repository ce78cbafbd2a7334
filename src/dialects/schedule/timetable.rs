//! When a schedule fires.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use muster_api::{Span, Time};

use crate::error::{AtField, SpecError};

pub enum Timetable {
    Every(Span),
    Cron(Box<Cron>, TimeZone),
}

impl Timetable {
    /// A zone at the start of the schedule wins over `time_zone`. With neither, it is UTC.
    pub fn new(schedule: &str, time_zone: &str) -> Result<Self, SpecError> {
        let schedule = schedule.trim();
        let prefixed = ["CRON_TZ=", "TZ="]
            .iter()
            .find_map(|prefix| schedule.strip_prefix(prefix)?.split_once(' '));
        let (field, (zone, pattern)) = prefixed
            .map_or(("timeZone", (time_zone, schedule)), |parts| {
                ("schedule", parts)
            });
        // The zones are built in, so that every replica and every image has the same.
        let zone = match zone {
            "" | "Local" => TimeZone::UTC,
            name => TimeZoneDatabase::bundled()
                .get(name)
                .map_err(|_| SpecError::UnknownTimeZone(name.into()).at(format!("spec.{field}")))?,
        };

        if let Some(interval) = pattern.trim().strip_prefix("@every ") {
            return Ok(Self::Every(
                interval
                    .trim()
                    .parse::<Span>()
                    .at("spec.schedule")?
                    .max(Span::seconds(1)),
            ));
        }
        let parser = CronParser::builder()
            .seconds(Seconds::Disallowed)
            .year(Year::Disallowed)
            .sloppy_ranges(true)
            .build();
        let cron = parser.parse(pattern).map_err(|cause| {
            SpecError::InvalidCron {
                pattern: pattern.into(),
                parser_message: cause.to_string(),
            }
            .at("spec.schedule")
        })?;
        Ok(Self::Cron(Box::new(cron), zone))
    }

    /// The first time after this one, in whole seconds.
    pub fn after(&self, time: Time) -> Result<Time, SpecError> {
        match self {
            Self::Every(interval) => Ok((time + *interval).whole_seconds()),
            Self::Cron(cron, zone) => {
                let next = cron.find_next_occurrence(
                    &time.whole_seconds().timestamp().to_zoned(zone.clone()),
                    false,
                );
                next.map(|next| next.timestamp().into())
                    .map_err(|_| SpecError::NeverDue.at("spec.schedule"))
            }
        }
    }
}
