//! The command line.

mod change;
mod check;
mod controller;
mod convert;
mod crds;
mod describe;
mod doctor;
mod drafts;
mod error;
mod files;
mod flags;
mod import;
mod install;
mod list;
mod logs;
mod output;
mod owned;
mod queues;
#[cfg(test)]
mod reference_pages;
mod simulate;
mod spark_submit;
mod submit;
mod ui;
mod usage;
mod wait;
mod why;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::error::{CommandError, one_line};
use crate::app::client::Connection;
use crate::app::options::ControllerFlags;

const SPARK_SUBMIT: &str = "spark-submit";

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a read-only dashboard on localhost that shows what your own permissions allow
    Ui(ui::Arguments),
    /// Submit work from a manifest, from an image and a command, or from spark-submit's flags
    #[command(after_help = submit::EXAMPLES)]
    Submit(Box<submit::Arguments>),
    /// Stand in for Spark's spark-submit in cluster mode, without a JVM. Muster does the same if it is run under that name
    SparkSubmit(Box<spark_submit::Arguments>),
    /// List work of every dialect
    #[command(visible_aliases = ["ls", "get"])]
    List(list::Arguments),
    /// Show the details of work: its items, pods, attempts and events
    Describe(flags::Targets),
    /// Print the logs of all pods of a piece of work, or of one of its items
    Logs(logs::Arguments),
    /// Wait until work has completed or has reached a given state, and report the result in the exit code
    Wait(wait::Arguments),
    /// Stop work and take it out of its queue
    Suspend(flags::Targets),
    /// Put suspended work back into its queue, to run again from the start
    Resume(flags::Targets),
    /// Delete work, together with every object that it has created
    Delete(change::Deletion),
    /// Check a manifest for errors, show what its gang asks for, and tell whether it could ever fit the cluster
    Check(check::Arguments),
    /// Print a manifest of any dialect as a native Wrapper, without a cluster
    Convert(convert::Arguments),
    /// Print Kueue's queues as Muster's, from the cluster or from files, and name every setting that has no equal
    Import(import::Arguments),
    /// Run the controller, against the current kubeconfig context or from inside a pod
    Controller(ControllerFlags),
    /// Print the CustomResourceDefinitions or the admission policy, or write them into a folder
    Crds(crds::Arguments),
    /// Explain why work waits or has failed, and what you can do about it
    Why(why::Arguments),
    /// Show the tree of queues, with each queue's usage compared with its guarantee and its max
    Queues(queues::Arguments),
    /// Show the resource-hours of a period by queue, user and flavor, or export the latest runs for `simulate`
    Usage(usage::Arguments),
    /// Check the installation and your permissions, and suggest a fix for each problem
    Doctor(doctor::Arguments),
    /// Replay a workload against queues and nodes, without a cluster
    Simulate(simulate::Arguments),
    /// Install or upgrade Muster in the current kubeconfig context, without Helm
    Install(install::Arguments),
    /// Remove what `muster install` created, but keep the CRDs and all users' objects, and say which plain work waits
    Uninstall(install::uninstall::Arguments),
    /// Print the script that completes commands and flags in a shell
    Completion {
        /// The shell to print the script for
        shell: clap_complete::Shell,
    },
}

/// Returns the command line as `muster` takes it, and what the program is called in its help. kubectl runs a program named
/// `kubectl-muster` as `kubectl muster`.
fn command_line() -> (Vec<OsString>, &'static str) {
    let mut words = Vec::from_iter(std::env::args_os());
    let program = words
        .first()
        .and_then(|first| Path::new(first).file_stem()?.to_str());
    match program {
        Some("kubectl-muster") => return (words, "kubectl muster"),
        Some(name) if spark_submit::PROGRAM_NAMES.contains(&name) => {
            words.insert(1, SPARK_SUBMIT.into())
        }
        _ => {}
    }
    (words, "muster")
}

fn completion(shell: clap_complete::Shell) -> Result<(), CommandError> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "muster", &mut script);
    output::say(String::from_utf8_lossy(&script).trim_end()).map(drop)
}

fn submit(connection: &Connection, arguments: &submit::Arguments) -> Result<(), CommandError> {
    let Some(words) = arguments.without_spark_submit() else {
        return submit::run(connection, arguments, false);
    };
    match Cli::try_parse_from(words).map_err(CommandError::PastedFlags)? {
        Cli {
            command: Command::Submit(arguments),
            connection,
        } => submit::run(&connection, &arguments, true),
        _ => Err(CommandError::MisplacedSparkSubmit),
    }
}

pub fn run() -> ExitCode {
    let (words, name) = command_line();
    // Spark exits with 1 for a wrong flag too.
    let usage_error = if words.get(1).is_some_and(|word| word == SPARK_SUBMIT) {
        1
    } else {
        2
    };
    let matches = Cli::command().bin_name(name).try_get_matches_from(words);
    let Cli {
        command,
        connection,
    } = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => cli,
        Err(error)
            if error.use_stderr()
                && error.kind() != ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand =>
        {
            eprintln!("{}", one_line(&error));
            return ExitCode::from(usage_error);
        }
        Err(help) => help.exit(),
    };
    let result = match command {
        Command::Submit(arguments) => submit(&connection, &arguments),
        Command::SparkSubmit(arguments) => match spark_submit::run(&connection, *arguments) {
            Ok(code) => return code,
            Err(cause) => Err(cause),
        },
        Command::List(arguments) => list::run(&connection, &arguments),
        Command::Describe(targets) => describe::run(&connection, &targets),
        Command::Logs(arguments) => logs::run(&connection, &arguments),
        Command::Wait(arguments) => match wait::run(&connection, &arguments) {
            Ok(code) => return code,
            Err(cause) => Err(cause),
        },
        Command::Suspend(targets) => change::suspend(&connection, &targets),
        Command::Resume(targets) => change::resume(&connection, &targets),
        Command::Delete(arguments) => change::delete(&connection, &arguments),
        Command::Completion { shell } => completion(shell),
        Command::Check(arguments) => check::run(&connection, &arguments),
        Command::Convert(arguments) => convert::run(&connection, &arguments),
        Command::Import(arguments) => import::run(&connection, &arguments),
        Command::Controller(arguments) => controller::run(&connection, &arguments),
        Command::Crds(arguments) => crds::run(&arguments),
        Command::Why(arguments) => why::run(&connection, &arguments),
        Command::Queues(arguments) => queues::run(&connection, &arguments),
        Command::Usage(arguments) => usage::run(&connection, &arguments),
        Command::Doctor(arguments) => doctor::run(&connection, &arguments),
        Command::Simulate(arguments) => simulate::run(&arguments),
        Command::Install(arguments) => install::run(&connection, arguments),
        Command::Uninstall(arguments) => install::uninstall::run(&connection, &arguments),
        Command::Ui(arguments) => ui::run(&connection, arguments),
    };
    result
        .map_err(output::error)
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
