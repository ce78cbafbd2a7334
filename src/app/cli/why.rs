//! `muster why`.

use super::error::CommandError;
use super::flags::{Format, Namespace};
use super::output::{say, show, warn};
use crate::app::client;
use crate::app::client::{Connection, Found, runtime};

#[derive(clap::Args)]
pub struct Arguments {
    /// The work or schedule, such as train or sparkapplication/pi
    name: String,
    #[command(flatten)]
    place: Namespace,
    /// Print the answer as data
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let session = arguments.place.open(connection).await?;
        let of_work = match session.find(&arguments.name).await? {
            Found::Work(work) => {
                let answer = client::why(&session, &work).await?;
                print(arguments.output, &answer, &answer.text())?;
                Some(answer)
            }
            Found::Schedule(schedule) => {
                let answer = client::why_schedule(&session, &schedule).await?;
                print(arguments.output, &answer, &answer.text())?;
                answer.latest_run
            }
        };
        of_work
            .iter()
            .flat_map(|answer| &answer.unseen)
            .for_each(warn);
        Ok(())
    })
}

fn print(
    format: Option<Format>,
    data: &impl serde::Serialize,
    text: &str,
) -> Result<bool, CommandError> {
    match format {
        Some(format) => say(&format.text(data)?),
        None => show(text),
    }
}
