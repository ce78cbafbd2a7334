//! `muster uninstall`.

mod edits;
mod held;
mod reading;
mod release;

use std::collections::BTreeSet;

use self::held::{Held, Hold};
use super::cluster::Cluster;
use crate::app::cli::error::CommandError;
use crate::app::cli::output::say;
use crate::app::client::{Connection, runtime};

#[derive(clap::Args)]
pub struct Arguments {
    /// Then let plain work run without Muster: resume what waits, and remove Muster's scheduling gate from its pods and
    /// pod templates. A Deployment or StatefulSet may replace its pods. This also works after `helm uninstall`
    #[arg(long)]
    release: bool,
}

fn say_list(heading: &str, lines: impl IntoIterator<Item = String>) -> Result<(), CommandError> {
    let lines = BTreeSet::from_iter(lines);
    if !lines.is_empty() {
        say(&lines
            .iter()
            .fold(heading.into(), |all, line| format!("{all}\n  {line}")))?;
    }
    Ok(())
}

fn say_stopped(held: &[Held]) -> Result<(), CommandError> {
    let stopped = held.iter().filter_map(|one| match &one.hold {
        Hold::Stopped(cause) => Some(format!("{}: {cause}", one.work)),
        _ => None,
    });
    say_list("This plain work stays stopped:", stopped)
}

fn say_held(held: &[Held]) -> Result<(), CommandError> {
    let works = |test: fn(&Hold) -> bool| {
        BTreeSet::from_iter(
            held.iter()
                .filter(|one| test(&one.hold))
                .map(|one| one.work.clone()),
        )
    };
    let (waiting, later) = (works(Hold::waits), works(|hold| *hold == Hold::Template));
    say_list(
        "This plain work waits, and will not start without Muster:",
        waiting.iter().cloned(),
    )?;
    say_list(
        "This plain work would make pods that never start:",
        later.difference(&waiting).cloned(),
    )?;
    if !waiting.is_empty() || !later.is_empty() {
        say("To let it run without Muster, run muster uninstall --release.")?;
    }
    Ok(())
}

async fn uninstall(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    let cluster = Cluster::connect(connection).await?;
    let installed = cluster.installed().await?;
    cluster.remove(&installed).await?;
    say(if installed.is_empty() {
        "muster install has left nothing to remove"
    } else {
        "The CRDs stay, and so do Queues, wrappers and their items."
    })?;
    let held = reading::held(&cluster).await?;
    say_stopped(&held)?;
    if arguments.release {
        release::run(&cluster, &held).await
    } else {
        say_held(&held)
    }
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    runtime()?.block_on(uninstall(connection, arguments))
}
