//! `muster why`.

use super::error::CommandError;
use super::flags::{Format, Namespace};
use super::output::{say, show, warn};
use crate::app::client;
use crate::app::client::{Connection, Found, Route, runtime};
use crate::app::report::why::Explanation;

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of the work or the schedule, such as `train`, `job/train` or `sparkapplication/pi`
    name: String,
    #[command(flatten)]
    place: Namespace,
    /// Print the answer in this format instead of as text
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let session = arguments.place.open(connection).await?;
        let add_flags = |command: &mut String| connection.add_flags_to(command);
        let of_work = match session.find(&arguments.name, Route::Part).await? {
            Found::Work(work) => {
                let mut answer = client::why(&session, &work).await?;
                commands(&mut answer).for_each(add_flags);
                print(arguments.output, &answer, &answer.text())?;
                Some(answer)
            }
            Found::Schedule(schedule) => {
                let mut answer = client::why_schedule(&session, &schedule).await?;
                let own = answer.remedies.iter_mut().flat_map(|one| &mut one.command);
                own.chain(answer.latest_run.iter_mut().flat_map(commands))
                    .for_each(add_flags);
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

/// The commands that an answer suggests.
fn commands(answer: &mut Explanation) -> impl Iterator<Item = &mut String> {
    let logs = answer.failures.iter_mut().map(|pod| &mut pod.log_command);
    let remedies = answer.remedies.iter_mut().map(|one| &mut one.command);
    logs.chain(remedies).flatten()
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
