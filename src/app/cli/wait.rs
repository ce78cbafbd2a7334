//! `muster wait`, and `submit --wait` and `--follow`: polls work until it has ended or reached a state.

use std::ops::ControlFlow;
use std::process::ExitCode;
use std::time::Duration;

use muster_api::{Span, State};

use super::error::CommandError;
use super::flags::Targets;
use super::logs::{LogFilter, Streams};
use super::output;
use crate::app::client::{Connection, Found, Route, Session, runtime};
use crate::app::report::Work;
use crate::app::report::text::safe;

/// The exit code of timeout(1).
const TIMED_OUT: u8 = 124;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    targets: Targets,
    /// The state to wait for
    #[arg(
        long = "for",
        value_name = "STATE",
        ignore_case = true,
        default_value = "Completed"
    )]
    goal: State,
    /// Give up after this long, such as 90s or 2h, and exit with code 124 [default: never]
    #[arg(long, value_name = "DURATION")]
    timeout: Option<Span>,
}

async fn until(
    session: &Session,
    work: &Work,
    goal: State,
    follow: bool,
) -> Result<(), CommandError> {
    let (meta, name, mut told) = (&work.object.meta, work.reference(), String::new());
    let mut streams = follow.then(|| Streams::new(LogFilter::default()));
    let mut last_line = None;
    let look = async |work: &Work| {
        let line = format!("{} {}", work.title(), work.summary().line());
        let reached = work.reached(goal);
        if reached.is_some() {
            // It is printed after the rest of the logs.
            let history = work
                .history_url()
                .map(|page| format!("\nSpark history: {}", safe(&page)));
            last_line = Some(line + &history.unwrap_or_default());
        } else if line != told {
            output::note(&line);
            told = line;
        }
        if let Some(open) = &mut streams
            && let Err(cause) = open.catch_up(session, work).await
        {
            output::warn(format!("its logs are not followed: {cause}"));
            streams = None;
        }
        reached.map_or(ControlFlow::Continue(()), ControlFlow::Break)
    };
    let reached = session.poll(work, look).await?;
    if let Some(streams) = streams {
        streams.finish().await;
    }
    if let Some(line) = last_line {
        output::note(&line);
    }
    match reached {
        Some(Ok(())) => Ok(()),
        Some(Err(State::Failed)) => Err(CommandError::WorkFailed {
            name,
            namespace: meta.namespace.to_string(),
        }),
        Some(Err(state)) => Err(CommandError::WrongEnd { name, state, goal }),
        None => Err(CommandError::WorkDeleted(name)),
    }
}

/// Fails unless all of the work reaches `goal`.
pub async fn wait_for_all(
    session: &Session,
    work: Vec<Work>,
    goal: State,
    follow: bool,
) -> Result<(), CommandError> {
    let results =
        futures::future::join_all(work.iter().map(|work| until(session, work, goal, follow))).await;
    output::all_of(results)
}

pub fn run(
    connection: &Connection,
    Arguments {
        targets,
        goal,
        timeout,
    }: &Arguments,
) -> Result<ExitCode, CommandError> {
    runtime()?.block_on(async {
        let (session, all) = targets.find(connection, Route::Part).await?;
        let work = all.into_iter().map(|found| match found {
            Found::Work(work) => Ok(*work),
            Found::Schedule(_) => Err(CommandError::WaitForSchedule(found.reference())),
        });
        let work: Vec<_> = work.collect::<Result<_, _>>()?;
        if work.is_empty() {
            return Err(CommandError::NothingToWaitFor);
        }
        // With `--timeout 0`, only the state that was already read counts.
        if *timeout == Some(Span::ZERO) && work.iter().any(|work| work.reached(*goal).is_none()) {
            output::error(format!("it is not {goal:?} yet"));
            return Ok(TIMED_OUT.into());
        }
        let limit = timeout.filter(|limit| *limit > Span::ZERO);
        let time_limit = limit.map_or(Duration::MAX, |limit| {
            Duration::from_millis(limit.as_millis().unsigned_abs())
        });
        match tokio::time::timeout(time_limit, wait_for_all(&session, work, *goal, false)).await {
            Ok(result) => result.map(|()| ExitCode::SUCCESS),
            Err(_) => {
                output::error(format!(
                    "it is not {goal:?} after {}",
                    limit.unwrap_or(Span::ZERO)
                ));
                Ok(TIMED_OUT.into())
            }
        }
    })
}
