//! `muster simulate`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use muster_api::{Quantity, Resources};

use super::error::{BadFlagValue, CommandError};
use super::files::{is_stdin, load, load_lossy};
use super::output::{say, warn};
use crate::app::simulate;
use crate::app::simulate::{Options, Policy, QueueColumn, Reader, Report, SwfOptions};

const SWF: &str = "Standard Workload Format";

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Svg,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kubectl get nodes,queues.muster.dev -o yaml | muster simulate - change.yaml trace.yaml"
)]
pub struct Arguments {
    /// YAML or JSON files with queues, nodes and traces, or logs whose names end in `.swf`. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Replace the policy of every queue, and keep its parameters. Give several policies to compare them
    #[arg(long, ignore_case = true, value_delimiter = ',')]
    policy: Vec<Policy>,
    /// Replay as if no job had a timeout, and no queue had `timeouts.run`, `timeouts.total` or `maxRunTime`
    #[arg(long)]
    no_run_timeouts: bool,
    /// Predict no run times, to see what the predictions gain
    #[arg(long)]
    no_learning: bool,
    /// Estimate the start of each job as it is submitted, and report how good the estimates were. This takes longer
    #[arg(long)]
    estimates: bool,
    /// Replace the seeds of the trace's `random` entries
    #[arg(long)]
    seed: Option<u64>,
    /// The output format. `svg` prints a timeline
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Also write the SVG timeline to this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Read this file as a log in the Standard Workload Format, whatever its name. `-` is standard input
    #[arg(long, value_name = "FILE", help_heading = SWF)]
    swf: Vec<PathBuf>,
    /// The resources that one processor of the log requests, such as `cpu=1,memory=2Gi` [default: cpu=1]
    #[arg(long, value_name = "RESOURCES", value_parser = resources, help_heading = SWF)]
    swf_processor: Option<Resources>,
    /// How many processors go into one pod. One smaller pod takes the remainder [default: 1]
    #[arg(long, value_name = "COUNT", help_heading = SWF)]
    swf_per_pod: Option<NonZeroU32>,
    /// The log's column that chooses a job's queue. With `group`, the jobs of group 3 go to `root.group-3` [default:
    /// all jobs go to root.default]
    #[arg(long, value_name = "COLUMN", help_heading = SWF)]
    swf_queue: Option<QueueColumn>,
}

fn resources(text: &str) -> Result<Resources, BadFlagValue> {
    let pair = |pair: &str| {
        let (name, amount) = pair
            .split_once('=')
            .filter(|(name, _)| !name.trim().is_empty())
            .ok_or(BadFlagValue::Resources)?;
        Ok((name.trim().to_owned(), amount.parse::<Quantity>()?))
    };
    text.split(',').map(pair).collect()
}

fn read(arguments: &Arguments) -> Result<Reader, CommandError> {
    let Arguments {
        files,
        swf,
        swf_processor,
        swf_per_pod,
        swf_queue,
        ..
    } = arguments;
    if files
        .iter()
        .chain(swf)
        .filter(|path| is_stdin(path))
        .count()
        > 1
    {
        return Err(CommandError::StdinTwice);
    }
    let is_log = |path: &&PathBuf| {
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("swf"))
    };
    let (mut logs, documents): (Vec<_>, Vec<_>) = files.iter().partition(is_log);
    logs.extend(swf);
    if logs.is_empty() && (swf_processor.is_some() || swf_per_pod.is_some() || swf_queue.is_some())
    {
        warn("the --swf-* options are ignored: no file is named *.swf or given with --swf");
    }
    let options = SwfOptions {
        processor: swf_processor
            .clone()
            .unwrap_or_else(|| [("cpu", Quantity::ONE)].into_iter().collect()),
        per_pod: swf_per_pod.unwrap_or(NonZeroU32::MIN),
        queue: *swf_queue,
    };
    let mut reader = Reader::new(arguments.seed);
    for path in documents {
        let (name, text) = load(path)?;
        reader.read(&name, &text)?;
    }
    for path in logs {
        let (name, text) = load_lossy(path)?;
        reader.read_swf(&name, &text, &options)?;
    }
    Ok(reader)
}

pub fn run(arguments: &Arguments) -> Result<(), CommandError> {
    if arguments.svg.as_deref().is_some_and(is_stdin) {
        return Err(CommandError::SvgToStdout);
    }
    let mut scenario = read(arguments)?.finish()?;
    if arguments.no_run_timeouts {
        scenario.forget_run_timeouts();
    }
    scenario.warnings.iter().for_each(warn);
    let mut policies = Vec::from_iter(arguments.policy.is_empty().then_some(None));
    for policy in &arguments.policy {
        if !policies.contains(&Some(*policy)) {
            policies.push(Some(*policy));
        }
    }
    let histories = policies.into_iter().map(|policy| {
        simulate::replay(
            &scenario,
            Options {
                policy,
                no_learning: arguments.no_learning,
                estimates: arguments.estimates,
            },
        )
    });
    let histories = histories.collect::<Result<Vec<_>, _>>()?;
    let reports: Vec<_> = histories
        .iter()
        .map(|history| Report::new(&scenario, history))
        .collect();
    let timeline = || simulate::timeline(&scenario, &histories, &reports);
    let text = match arguments.output {
        Format::Table => simulate::table(&scenario, &reports),
        Format::Json => simulate::json(&scenario, &reports),
        Format::Svg => timeline(),
    };
    // The report goes first, so that a long replay is not wasted on a path that cannot be written.
    say(text.strip_suffix('\n').unwrap_or(&text))?;
    arguments.svg.iter().try_for_each(|path| {
        std::fs::write(path, timeline()).map_err(|cause| CommandError::Write {
            path: path.clone(),
            cause,
        })
    })
}
