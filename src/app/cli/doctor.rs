//! `muster doctor`.

use super::error::CommandError;
use super::flags::{Format, Namespace};
use super::output::{say, show};
use crate::app::client::{Connection, read_facts, runtime};
use crate::app::report::doctor::{DoctorReport, Verdict};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Namespace,
    /// Print the findings as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    let facts = runtime()?.block_on(async {
        Ok::<_, CommandError>(read_facts(&arguments.place.open(connection).await?).await?)
    })?;
    let report = DoctorReport::new(&facts);
    match arguments.output {
        Some(format) => say(&format.text(&report)?)?,
        None => show(&report.text())?,
    };
    match report
        .findings
        .iter()
        .filter(|finding| finding.verdict == Verdict::Problem)
        .count()
    {
        0 => Ok(()),

        count => Err(CommandError::Unhealthy { count }),
    }
}
