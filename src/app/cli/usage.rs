//! `muster usage`.

use jiff::civil::Date;
use jiff::tz::TimeZone;
use muster_api::Time;
use muster_api::usage::{KEPT_DAYS, NAMES, UsageSpec, first_of_days};
use muster_engine::Collection;

use super::error::{BadFlagValue, CommandError};
use super::flags::Format;
use super::output::{note, say, show, warn};
use crate::app::client::{Connection, Session, runtime};
use crate::app::report::usage::{self, Dimension, Report, Scope, date};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    Json,
    Csv,
}

fn day(text: &str) -> Result<Time, BadFlagValue> {
    let midnight = Date::strptime("%F", text).and_then(|date| date.to_zoned(TimeZone::UTC));
    Ok(midnight.map_err(|_| BadFlagValue::Date)?.timestamp().into())
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The length of the period in days, if --from is not given
    #[arg(
        long,
        value_name = "NUMBER",
        default_value_t = 30,
        conflicts_with = "from"
    )]
    #[arg(value_parser = clap::value_parser!(i64).range(1..=KEPT_DAYS))]
    days: i64,
    /// The first day of the period in UTC, such as 2030-01-01
    #[arg(long, value_name = "DATE", value_parser = day)]
    from: Option<Time>,
    /// The last day of the period in UTC [default: today]
    #[arg(long, value_name = "DATE", value_parser = day)]
    to: Option<Time>,
    /// What to sum the hours by
    #[arg(
        long,
        value_name = "FIELD",
        value_delimiter = ',',
        default_value = "queue,user,flavor"
    )]
    by: Vec<Dimension>,
    /// Count only this queue and the queues below it
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// Count only the work that this user has submitted
    #[arg(long, value_name = "USER")]
    submitter: Option<String>,
    /// The output format [default: a table]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
    /// Print the runs that ended in the period, as a trace for `muster simulate`
    #[arg(long, conflicts_with_all = ["output", "by"])]
    trace: bool,
}

impl Arguments {
    fn scope(&self, now: Time) -> Result<Scope, CommandError> {
        let last_day = self.to.unwrap_or(now.whole_days());
        let first_day = self.from.unwrap_or(first_of_days(self.days, last_day));
        if first_day > last_day {
            return Err(CommandError::EmptyPeriod(date(first_day), date(last_day)));
        }
        if first_day < first_of_days(KEPT_DAYS, now) {
            warn(format!("only the last {KEPT_DAYS} days are kept"));
        }
        Ok(Scope {
            first_day,
            last_day,
            queue: self.queue.clone(),
            user: self.submitter.clone(),
        })
    }
}

async fn history(session: &Session) -> Result<UsageSpec, CommandError> {
    let listed = session.list(&Collection::of(&NAMES), "", &[]).await;
    let objects = listed.map_err(|error| match error.code {
        Some(403) => CommandError::UsageForbidden(error),
        Some(404) => CommandError::NoUsageRecords,
        _ => error.into(),
    })?;
    let records = objects.iter();
    let records =
        records.map(|object| usage::read(object).map(|spec| (object.meta.name.clone(), spec)));
    Ok(UsageSpec::joined(records.collect::<Result<_, _>>()?).unwrap_or_default())
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    let scope = arguments.scope(jiff::Timestamp::now().into())?;
    let history = runtime()?.block_on(async {
        let session = Session::open(connection, None).await?;
        let (history, absence) =
            tokio::join!(history(&session), session.absent_controller_warning());
        history.inspect(|_| absence.iter().for_each(warn))
    })?;
    let period = format!("from {} to {}", date(scope.first_day), date(scope.last_day));
    if arguments.trace {
        let trace = usage::trace(&history.runs, &scope);
        if trace.jobs.is_empty() {
            note(&format!("No run is recorded {period}."));
        }
        return say(&Format::Yaml.text(&trace)?).map(drop);
    }
    let mut by = Vec::new();
    for one in &arguments.by {
        by.extend((!by.contains(one)).then_some(*one));
    }
    let totals = usage::totals_until(&history, jiff::Timestamp::now().into());
    let report = Report::new(&totals, scope, &by);
    match arguments.output {
        Some(Output::Json) => say(&Format::Json.text(&report.json())?)?,
        Some(Output::Csv) => say(report.csv()?.trim_end())?,
        None if report.rows.is_empty() => {
            note(&format!("No usage is recorded {period}."));
            true
        }
        None => show(&report.table())?,
    };
    Ok(())
}
