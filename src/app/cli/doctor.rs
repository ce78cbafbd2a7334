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
    /// Print the findings in this format instead of as text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    let facts = runtime()?.block_on(async {
        Ok::<_, CommandError>(read_facts(&arguments.place.open(connection).await?).await?)
    })?;
    let mut report = DoctorReport::new(&facts);
    for finding in &mut report.findings {
        connection.add_flags_to(&mut finding.remedy);
    }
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
