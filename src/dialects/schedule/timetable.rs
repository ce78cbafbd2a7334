//! When a schedule fires.

use croner::Cron;
use croner::parser::{CronParser, Seconds, Year};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use muster_api::{Span, Time, names};

pub enum Timetable {
    Every(Span),
    Cron(Box<Cron>, TimeZone),
}

impl Timetable {
    /// A zone at the start of the schedule wins over `time_zone`. With neither, it is UTC.
    pub fn new(schedule: &str, time_zone: &str) -> Result<Self, String> {
        let schedule = schedule.trim();
        let prefixed = ["CRON_TZ=", "TZ="].iter().find_map(|prefix| schedule.strip_prefix(prefix)?.split_once(' '));
        let (field, (zone, pattern)) =
            prefixed.map_or(("timeZone", (time_zone, schedule)), |parts| ("schedule", parts));
        // The zones are built in, so that every replica and every image has the same.
        let zone = match zone {
            "" | "Local" => TimeZone::UTC,
            name => TimeZoneDatabase::bundled().get(name).map_err(|_| {
                format!("spec.{field}: {} is not a time zone such as Europe/Paris", names::quoted(name))
            })?,
        };
        let at_schedule = |cause: String| format!("spec.schedule: {cause}");
        if let Some(interval) = pattern.trim().strip_prefix("@every ") {
            return Ok(Self::Every(interval.trim().parse::<Span>().map_err(at_schedule)?.max(Span::seconds(1))));
        }
        let parser =
            CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
        let cron = parser.parse(pattern).map_err(|cause| {
            at_schedule(format!(
                "{} is not five cron fields or a word such as @daily: {:.200}",
                names::quoted(pattern),
                cause.to_string()
            ))
        })?;
        Ok(Self::Cron(Box::new(cron), zone))
    }

    /// The first time after this one, in whole seconds.
    pub fn after(&self, time: Time) -> Result<Time, String> {
        match self {
            Self::Every(interval) => Ok((time + *interval).whole_seconds()),
            Self::Cron(cron, zone) => {
                let next = cron.find_next_occurrence(&time.whole_seconds().timestamp().to_zoned(zone.clone()), false);
                next.map(|next| next.timestamp().into())
                    .map_err(|_| "spec.schedule: no such time will ever come".into())
            }
        }
    }
}
