//! `muster logs`, and the logs of `submit --follow`.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::time::Duration;

use futures::TryStreamExt;
use kube::Client;
use kube::api::LogParams;
use muster_api::State;
use tokio::task::JoinSet;

use super::error::CommandError;
use super::flags::Namespace;
use super::output;
use crate::app::client::{Connection, Found, Route, SavedLog, Session, log_lines, runtime};
use crate::app::report::Work;
use crate::app::report::containers::{ContainerRun, container_runs};
use crate::app::report::text::{Tone, safe, safe_lines};

/// How long to wait for open logs after the work has ended. A pod that is retained may never end.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const LINE_BYTES: u64 = 1 << 20;

#[derive(Clone, Default, clap::Args)]
pub struct LogFilter {
    /// Print only the logs of this item's pods [default: all items]
    item: Option<String>,
    /// Print only the logs of containers with this name [default: all containers]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Begin with this many of each container's last lines. The value -1 prints all lines
    #[arg(long, value_name = "LINES", allow_negative_numbers = true)]
    tail: Option<i64>,
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of the work, such as `train`, `job/train` or `sparkapplication/pi`
    name: String,
    #[command(flatten)]
    filter: LogFilter,
    /// Keep printing until the work ends, including the logs of later pods and later attempts
    #[arg(short, long)]
    follow: bool,
    /// Print the logs from before the last retry, and from before a container's restart
    #[arg(short, long, conflicts_with_all = ["follow", "item", "container"])]
    previous: bool,
    #[command(flatten)]
    place: Namespace,
}

fn options(tail: Option<i64>, follow: bool) -> LogParams {
    LogParams {
        tail_lines: tail.filter(|lines| *lines >= 0),
        follow,
        ..LogParams::default()
    }
}

/// Returns false once standard output is closed.
async fn print(
    client: Client,
    source: ContainerRun,
    options: LogParams,
) -> Result<bool, CommandError> {
    let options = LogParams {
        container: Some(source.container.clone()),
        ..options
    };
    let failed = |cause| CommandError::Log {
        container: source.label.clone(),
        cause,
    };
    let mut lines = log_lines(
        &client,
        (&source.namespace, &source.pod),
        &options,
        LINE_BYTES,
    )
    .await
    .map_err(failed)?;
    let prefix = Tone::Faint.paint(&format!("[{}]", source.label));
    while let Some(line) = lines.try_next().await.map_err(failed)? {
        if !output::show(&format!("{prefix} {}", safe_lines(&line)))? {
            return Ok(false);
        }
    }
    Ok(true)
}

pub struct Streams {
    filter: LogFilter,
    begun: BTreeSet<ContainerRun>,
    open: JoinSet<Result<bool, CommandError>>,
    has_gaps: bool,
    is_read: bool,
}

impl Streams {
    pub fn new(filter: LogFilter) -> Self {
        Self {
            filter,
            begun: BTreeSet::new(),
            open: JoinSet::new(),
            has_gaps: false,
            is_read: true,
        }
    }

    /// Follows the containers that have started since it was last called.
    pub async fn catch_up(&mut self, session: &Session, work: &Work) -> Result<(), CommandError> {
        while let Some(Ok(ended)) = self.open.try_join_next() {
            self.note(ended);
        }
        let pods = match session.pods(work).await {
            Err(error) if error.is_transient() && !work.summary().state.is_final() => return Ok(()),
            pods => pods?,
        };
        // `--tail` applies only to containers that are already running. Later ones are shown in full.
        let tail = self.filter.tail.take();
        for source in container_runs(
            work,
            &pods,
            self.filter.item.as_deref(),
            self.filter.container.as_deref(),
        )? {
            if self.begun.insert(source.clone()) {
                self.open
                    .spawn(print(session.client.clone(), source, options(tail, true)));
            }
        }
        Ok(())
    }

    fn note(&mut self, ended: Result<bool, CommandError>) {
        self.has_gaps |= ended.is_err();
        self.is_read &= ended
            .inspect_err(|cause| output::warn(cause))
            .unwrap_or(true);
    }

    /// Returns whether every log could be read.
    pub async fn finish(mut self) -> bool {
        let rest = async {
            while self.is_read
                && let Some(Ok(ended)) = self.open.join_next().await
            {
                self.note(ended);
            }
        };
        if tokio::time::timeout(DRAIN_TIMEOUT, rest).await.is_err() {
            output::warn("some logs go on, and are cut off here");
        }
        !self.has_gaps
    }
}

async fn follow(session: &Session, work: &Work, filter: &LogFilter) -> Result<(), CommandError> {
    let (mut streams, mut told) = (Streams::new(filter.clone()), None);
    let mut last_line = None;
    let look = async |work: &Work| {
        let summary = work.summary();
        let line = format!("{} {}", work.title(), summary.line());
        if work.reached(State::Completed).is_some() {
            // It is printed after the rest of the logs.
            last_line = Some(line);
        } else if told.replace(summary.state) != Some(summary.state) && !summary.state.is_active() {
            output::note(&line);
        }
        match streams.catch_up(session, work).await {
            Ok(()) if streams.is_read && last_line.is_none() => ControlFlow::Continue(()),
            result => ControlFlow::Break(result),
        }
    };
    session.poll(work, look).await?.transpose()?;
    let is_whole = streams.finish().await;
    if let Some(line) = last_line {
        output::note(&line);
    }
    if is_whole {
        Ok(())
    } else {
        Err(CommandError::IncompleteLogs)
    }
}

fn print_saved(saved: &SavedLog, tail: Option<i64>) -> Result<bool, CommandError> {
    output::note(&safe(&format!(
        "Pod {} failed in attempt {}. This is the end of its log.",
        saved.pod, saved.attempt
    )));
    let (lines, prefix) = (
        Vec::from_iter(saved.text.lines()),
        Tone::Faint.paint(&format!("[{}]", saved.pod)),
    );
    let tail = tail
        .and_then(|tail| usize::try_from(tail).ok())
        .unwrap_or(usize::MAX);
    for line in &lines[lines.len().saturating_sub(tail)..] {
        if !output::show(&format!("{prefix} {}", safe_lines(line)))? {
            return Ok(false);
        }
    }
    Ok(true)
}

async fn print_all(
    session: &Session,
    all: Vec<ContainerRun>,
    options: LogParams,
) -> Vec<Result<(), CommandError>> {
    let mut results = Vec::new();
    for source in all {
        match print(session.client.clone(), source, options.clone()).await {
            Ok(false) => break,
            result => results.push(result.map(drop)),
        }
    }
    results
}

/// Prints the log that the controller saved of an earlier attempt, and the previous logs of restarted containers.
async fn previous(session: &Session, work: &Work, tail: Option<i64>) -> Result<(), CommandError> {
    let mut restarted = container_runs(work, &session.pods(work).await?, None, None)?;
    restarted.retain(|source| source.has_restarted);
    let saved = session
        .saved_logs(work)
        .await
        .map_err(CommandError::SavedLog);
    if restarted.is_empty() && saved.as_ref().is_ok_and(Vec::is_empty) {
        return Err(CommandError::NoPreviousLog(work.reference()));
    }
    for saved in saved.iter().flatten() {
        if !print_saved(saved, tail)? {
            return Ok(());
        }
    }
    let mut results = print_all(
        session,
        restarted,
        LogParams {
            previous: true,
            ..options(tail, false)
        },
    )
    .await;
    results.push(saved.map(drop));
    output::all_of(results)
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let (session, filter) = (arguments.place.open(connection).await?, &arguments.filter);
        let work = match session.find(&arguments.name, Route::Part).await? {
            Found::Work(work) => *work,
            Found::Schedule(schedule) => schedule
                .runs
                .first()
                .cloned()
                .ok_or_else(|| CommandError::NoRun(schedule.reference()))?,
        };
        if arguments.follow {
            return follow(&session, &work, filter).await;
        } else if arguments.previous {
            return previous(&session, &work, filter.tail).await;
        }
        let all = container_runs(
            &work,
            &session.pods(&work).await?,
            filter.item.as_deref(),
            filter.container.as_deref(),
        )?;
        if all.is_empty() {
            output::note(&format!(
                "There is no log: its pods have not started, or were deleted with their logs. {} is {}",
                work.title(),
                work.summary().line()
            ));
            if session
                .saved_logs(&work)
                .await
                .is_ok_and(|saved| !saved.is_empty())
            {
                output::note("With --previous, you get the log of the pod that failed.");
            }
        }
        output::all_of(print_all(&session, all, options(filter.tail, false)).await)
    })
}
