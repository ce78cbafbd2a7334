//! `muster submit`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;

use muster_api::json;
use serde_json::Value;

use super::error::{CommandError, CreateError};
use super::files::{self, Files, Loaded, Problems};
use super::flags::{Format, Namespace};
use super::wait::wait_for_all;
use super::{convert, drafts, output, owned};
use crate::app::client::{Connection, Found, Route, Session, runtime};
use crate::app::draft::image::ImageFlags;
use crate::app::draft::spark::SparkFlags;
use crate::app::draft::{Draft, QueueingFlags, Validator};
use crate::app::options::Options;
use crate::app::report::text::safe;
use crate::app::report::{Kind, Work};

const OUTCOME: &str = "nothing is submitted";
pub const EXAMPLES: &str = "Examples:
  muster submit --image busybox --pods 4 --cpu 1 --follow -- sh -c 'echo hi'
  muster submit -f job.yaml --queue team-a --wait
  muster submit --follow --py-files helpers.zip job.py
  muster submit --image spark:4.0.1 --num-executors 2 local:///opt/spark/examples/src/main/python/pi.py 100";

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum DryRun {
    Client,
    Server,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
    /// The container image in which the command or the Spark application runs
    #[arg(long, conflicts_with = "filename")]
    image: Option<String>,
    /// The name of the work [default: the name in the manifest, or a name with a random suffix]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    place: Namespace,
    #[command(flatten)]
    queueing: QueueingFlags,
    /// Show the work's progress until it ends, and exit with code 0 only if it completes
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Wait as --wait does, and also print the work's logs
    #[arg(long, conflicts_with = "dry_run")]
    follow: bool,
    /// Create nothing. --dry-run alone needs no cluster, and --dry-run=server has the API server check the objects
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,
    /// Print the whole objects in this format, instead of only their names
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    /// The command to run or the Spark application, followed by its arguments
    #[arg(trailing_var_arg = true, conflicts_with = "filename")]
    command: Vec<String>,
    #[command(flatten)]
    pod: ImageFlags,
    #[command(flatten)]
    spark: SparkFlags,
}

impl Arguments {
    fn first_word(&self) -> &str {
        self.command.first().map_or("", String::as_str)
    }

    /// If a whole `spark-submit` command was pasted, clap took its flags for the arguments of that word. Returns this
    /// process's command line without the word, to be parsed again.
    pub fn without_spark_submit(&self) -> Option<Vec<OsString>> {
        (self.image.is_none() && self.first_word().rsplit('/').next() == Some("spark-submit")).then(
            || {
                let mut words = Vec::from_iter(std::env::args_os());
                let at = words.len() - self.command.len();
                words.drain(at - usize::from(words[at - 1] == "--")..=at);
                words
            },
        )
    }

    /// Whether the command is a program for Spark on the user's disk, and not one in an image without Spark.
    fn names_spark_program(&self) -> bool {
        let file = Path::new(self.first_word());
        let is_program = file
            .extension()
            .is_some_and(|end| ["py", "R", "r", "jar"].iter().any(|own| end == *own));
        is_program
            && self.image.as_ref().is_none_or(|image| {
                image.contains("spark") && file.exists() && self.pod == ImageFlags::default()
            })
    }

    /// `attachments` gets the objects that hold a Spark application's shipped files.
    fn drafts<'a>(
        &self,
        loaded: Option<&'a Loaded>,
        is_spark: bool,
        attachments: &mut Vec<Value>,
        problems: &mut Problems,
    ) -> Result<Vec<Draft<'a>>, CommandError> {
        let (has_pod_flags, image) = (self.pod != ImageFlags::default(), self.image.as_deref());
        match (loaded, image) {
            (Some(_), _) if is_spark || has_pod_flags => Err(CommandError::FlagsWithManifest),
            (Some(loaded), _) => Ok(loaded.drafts(problems)),
            (None, _) if is_spark && has_pod_flags => Err(CommandError::PodFlagsWithSpark),
            (None, _) if is_spark => {
                let job =
                    self.spark
                        .job(self.name.as_deref(), image, &self.command, &files::load_uri)?;
                job.warnings.iter().for_each(output::warn);
                let application = Draft::new(job.application());
                *attachments = job.attachments;
                Ok(vec![application])
            }
            (None, Some(image)) if !image.trim().is_empty() => {
                Ok(vec![Draft::new(self.pod.wrapper(image, &self.command))])
            }
            (None, _) => Err(CommandError::NothingToRun { examples: EXAMPLES }),
        }
    }

    /// Applies `--name` and the queueing flags to the work.
    fn adjust(
        &self,
        validator: &Validator,
        all: &mut [Draft],
        is_spark: bool,
    ) -> Result<(), CommandError> {
        let mut work = Vec::from_iter(all.iter_mut().filter(|draft| validator.is_work(draft)));
        if work.is_empty() {
            return Err(CommandError::NoWork);
        }
        for draft in &mut work {
            self.queueing.apply(draft);
            draft.hold();
        }
        match (&self.name, work.as_mut_slice()) {
            (Some(name), [only]) if !is_spark => {
                only.object["metadata"]
                    .as_object_mut()
                    .and_then(|metadata| metadata.remove("generateName"));
                only.object["metadata"]["name"] = name.as_str().into();
            }
            (Some(_), [_, _, ..]) => return Err(CommandError::NameForSeveral(work.len())),
            _ => {}
        }
        if (self.wait || self.follow) && work.iter().any(|draft| validator.is_schedule(draft)) {
            return Err(CommandError::WaitForNewSchedule);
        }
        Ok(())
    }

    fn announce(&self, draft: &Draft) -> Result<(), CommandError> {
        let line = format!(
            "{} created{}",
            safe(&draft.reference()),
            if self.dry_run.is_some() {
                " (dry run)"
            } else {
                ""
            }
        );
        // Standard output is then for the logs, or for the objects.
        if self.follow || self.output.is_some() {
            output::note(&line);
            return Ok(());
        }
        output::say(&line).map(drop)
    }
}

/// Returns `None` for a prerequisite that exists already, so that the same file can be submitted again.
async fn create(
    session: &Session,
    validator: &Validator,
    draft: &Draft<'_>,
    namespace: &str,
    dry_run: bool,
) -> Result<Option<Draft<'static>>, CommandError> {
    match drafts::create(session, draft, namespace, dry_run).await {
        Ok((object, warnings)) => {
            warnings
                .iter()
                .for_each(|warning| output::warn(draft.says(warning)));
            Ok(Some(Draft::new(object)))
        }
        Err(CreateError::Request(error))
            if error.code == Some(409) && !validator.is_work(draft) =>
        {
            output::warn(draft.says(format!("{error}, and is left as it is")));
            Ok(None)
        }
        Err(CreateError::Request(error)) if error.code == Some(409) => {
            Err(draft.locate(CreateError::NameTaken(error)).into())
        }
        Err(error) => Err(draft.locate(error).into()),
    }
}

async fn submit(
    connection: &Connection,
    arguments: &Arguments,
    is_spark: bool,
) -> Result<(), CommandError> {
    let (place, mut problems) = (&arguments.place, Problems::default());
    let loaded = (!arguments.files.filename.is_empty())
        .then(|| arguments.files.load())
        .transpose()?;
    let mut attachments = Vec::new();
    let written = arguments.drafts(loaded.as_ref(), is_spark, &mut attachments, &mut problems)?;
    problems.end(OUTCOME)?;
    let mut validator = Validator::new(Options::default().settings()?, &written);
    let mut all = drafts::wrap(&validator, written)?;
    arguments.adjust(&validator, &mut all, is_spark)?;
    validator.gather_gangs(&all);
    let session = if arguments.dry_run == Some(DryRun::Client) {
        None
    } else {
        Some(place.open(connection).await?)
    };
    if let Some(session) = &session {
        drafts::read_inputs(session, &mut validator, &all, place).await;
        drafts::set_user(session, &validator, &mut all).await;
    }
    let (default, mut namespaces) = (connection.namespace(), Vec::new());
    for draft in &mut all {
        let Some((namespace, validated)) =
            problems.take(drafts::validate(&validator, draft, place, &default))
        else {
            continue;
        };
        problems.take(
            validated
                .iter()
                .try_for_each(|validated| arguments.queueing.check_applied(validated))
                .map_err(|error| draft.locate(error)),
        );
        if place.namespace.is_some() && validated.is_some() {
            draft.object["metadata"]["namespace"] = namespace.as_str().into();
        }
        namespaces.push(namespace);
    }
    problems.end(OUTCOME)?;

    let (mut objects, mut work, mut plain) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (draft, namespace) in all.iter().zip(&namespaces) {
        let created = match &session {
            Some(session) => {
                create(
                    session,
                    &validator,
                    draft,
                    namespace,
                    arguments.dry_run.is_some(),
                )
                .await?
            }
            None => Some(draft.clone()),
        };
        let Some(created) = created else { continue };
        let attached = owned::create(
            session.as_ref(),
            &created,
            std::mem::take(&mut attachments),
            arguments.dry_run.is_some(),
        )
        .await?;
        arguments.announce(&created)?;
        if let Some(dialect) = validator.dialect(&created) {
            work.push(Work::new(
                dialect,
                json::read("", &created.object.to_string())?,
            ));
        }
        if created.is_plain_work() {
            let gang = created.gang().map(|gang| Kind::GANG.reference(gang));
            plain.insert((
                namespace.clone(),
                gang.unwrap_or_else(|| created.reference()),
            ));
        }
        objects.push(created.object);
        objects.extend(attached);
    }
    arguments
        .output
        .iter()
        .try_for_each(|format| convert::print(*format, &objects))?;
    match session {
        Some(session) if arguments.wait || arguments.follow => {
            for (namespace, reference) in plain {
                let own = Session {
                    client: session.client.clone(),
                    namespace,
                };
                if let Found::Work(found) = own.find(&reference, Route::Part).await? {
                    work.push(*found);
                }
            }
            wait_for_all(
                &session,
                work,
                muster_api::State::Completed,
                arguments.follow,
            )
            .await
        }
        _ => Ok(()),
    }
}

/// `is_pasted` says that the arguments came after the word `spark-submit`.
pub fn run(
    connection: &Connection,
    arguments: &Arguments,
    is_pasted: bool,
) -> Result<(), CommandError> {
    let is_spark = is_pasted
        || arguments.spark != SparkFlags::default()
        || arguments.names_spark_program()
        || arguments.first_word().contains("://");
    runtime()?.block_on(submit(connection, arguments, is_spark))
}
