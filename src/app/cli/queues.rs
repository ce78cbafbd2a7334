//! `muster queues`.

use std::time::{Duration, Instant};

use super::error::CommandError;
use super::flags::{Format, Namespace};
use super::output::{say, show, warn};
use crate::app::client::{Connection, deployment, queue_tree, runtime};

/// The controller writes a Queue's status no more often than this.
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);
const BETWEEN_CONTROLLER_CHECKS: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Wide,
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    place: Namespace,
    /// The output format. `wide` adds each queue's policy, weight, back end, borrowing and fair share
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
    /// Print the tree again whenever it has changed
    #[arg(short, long)]
    watch: bool,
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let session = arguments.place.open(connection).await?;
        let (deployments, options) = deployment::controllers(&session).await;
        if let Some(error) = deployments.err().filter(|error| error.is_transient()) {
            warn(format!(
                "root.default may be switched off: cannot read the controller's flags: {error}"
            ));
        }
        let (has_default, mut shown, mut next_check) =
            (!options.no_default_queue, None, Instant::now());
        loop {
            if Instant::now() >= next_check {
                session
                    .absent_controller_warning()
                    .await
                    .inspect(|words| warn(words));
                next_check = Instant::now() + BETWEEN_CONTROLLER_CHECKS;
            }
            match queue_tree(&session, has_default).await {
                Ok((tree, _)) if shown.as_ref() == Some(&tree) => {}
                Ok((tree, unseen)) => {
                    let is_first = shown.is_none();
                    let is_read = match arguments.output {
                        Some(Output::Json) => say(&Format::Json.text(&tree)?)?,
                        Some(Output::Yaml) => say(&format!(
                            "{}{}",
                            if is_first { "" } else { "---\n" },
                            Format::Yaml.text(&tree)?
                        ))?,
                        other => show(&format!(
                            "{}{}",
                            if is_first { "" } else { "\n" },
                            tree.text(other.is_some())
                        ))?,
                    };
                    unseen.iter().filter(|_| is_first).for_each(warn);
                    if !is_read || !arguments.watch {
                        return Ok(());
                    }
                    shown = Some(tree);
                }
                Err(cause) if shown.is_none() => return Err(cause.into()),
                Err(cause) => warn(&cause),
            }
            tokio::time::sleep(BETWEEN_LOOKS).await;
        }
    })
}
