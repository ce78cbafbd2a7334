//! `muster spark-submit`, and Muster under the name `spark-submit`: Spark's command for cluster mode, without a JVM.

mod conf_dirs;
mod follow;
mod manage;

use std::process::ExitCode;

use muster_api::{Labels, WrapperSpec};
use serde_json::Value;

use self::manage::Operation;
use super::error::CommandError;
use super::{drafts, files, output, owned};
use crate::app::client::{Connection, Session, discover, runtime};
use crate::app::draft::Draft;
use crate::app::draft::spark::{DriverObjects, Job, SparkFlagError, SparkFlags, Submitter};
use crate::app::report::text::safe;

/// The names under which this command runs directly. Airflow allows no others.
pub const PROGRAM_NAMES: [&str; 3] = ["spark-submit", "spark2-submit", "spark3-submit"];
const VERSION_VARIABLE: &str = "MUSTER_SPARK_VERSION";
/// As `spark.redaction.regex`.
const SECRET_WORDS: [&str; 5] = ["secret", "password", "token", "accesskey", "access.key"];

fn shown(help: &'static str) -> impl Fn(clap::Arg) -> clap::Arg {
    move |flag| flag.hide(false).help(help)
}

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    version,
    mut_arg("kill", |flag| shown("Delete these drivers. The name may end in `*`")(flag).value_name("NAMESPACE:POD")),
    mut_arg("status", |flag| shown("Print the status of these drivers. The name may end in `*`")(flag).value_name("NAMESPACE:POD")),
    mut_arg("verbose", shown("Print the settings, without the values of credentials")),
    mut_arg("load-spark-defaults", shown("Read spark-defaults.conf even if --properties-file is given"))
)]
pub struct Arguments {
    /// The application's name, which its pods' names start with
    #[arg(long)]
    name: Option<String>,
    /// The queue to wait in [default: the driver's label muster.dev/queue, or else the namespace's queue]
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// The Spark application, followed by its arguments
    #[arg(trailing_var_arg = true)]
    application: Vec<String>,
    #[command(flatten)]
    spark: SparkFlags,
}

fn print_settings(conf: &Labels) {
    output::note("Spark config:");
    for (key, value) in conf {
        let both = format!("{key} {value}").to_lowercase();
        let is_secret = SECRET_WORDS.iter().any(|word| both.contains(word));
        output::note(&safe(&format!(
            "({key},{})",
            if is_secret {
                "*********(redacted)"
            } else {
                value
            }
        )));
    }
}

/// Creates the driver, and then what it owns. Nothing is left if one of them is refused.
async fn create(session: &Session, made: &mut DriverObjects) -> Result<Value, CommandError> {
    let kind = WrapperSpec::NAMES.group_kind();
    discover(&session.client, &kind)
        .await?
        .ok_or(CommandError::NoKinds)?;
    let mut draft = Draft::new(made.driver.take());
    draft.hold();
    drafts::with_user(session, |user| draft.set_user(user)).await;
    let created = drafts::create(session, &draft, &session.namespace, false).await;
    let (driver, warnings) = created.map_err(|error| draft.locate(error))?;
    warnings.iter().for_each(output::warn);
    let driver = Draft::new(driver);
    owned::create(
        Some(session),
        &driver,
        std::mem::take(&mut made.owned),
        false,
    )
    .await?;
    Ok(driver.object)
}

async fn serve(
    connection: &Connection,
    mut arguments: Arguments,
) -> Result<ExitCode, CommandError> {
    let flags = &mut arguments.spark;
    let [kill, status, verbose, with_defaults] =
        ["kill", "status", "verbose", "load-spark-defaults"].map(|flag| flags.take(flag));
    if flags.properties_file.is_empty() || with_defaults.is_some() {
        flags
            .properties_file
            .splice(..0, conf_dirs::defaults_file());
    }
    flags.spark_version = flags
        .spark_version
        .take()
        .or(std::env::var(VERSION_VARIABLE).ok());
    let mut warnings = Vec::new();
    let mut conf = flags.settings(&files::load_uri, &mut warnings)?;
    conf.extend(arguments.name.map(|name| ("spark.app.name".into(), name)));
    verbose.iter().for_each(|_| print_settings(&conf));

    let master = conf.remove("spark.master");
    let server = master.as_ref().map(|master| {
        master
            .strip_prefix("k8s://")
            .ok_or(SparkFlagError::Master("k8s://..."))
    });
    let connection = connection.with_spark_settings(server.transpose()?, &mut conf);
    let mut take = |key: &str| conf.remove(&format!("spark.kubernetes.{key}"));
    let namespace = take("namespace").unwrap_or("default".into());
    let waits =
        take("submission.waitAppCompletion").is_none_or(|text| !text.eq_ignore_ascii_case("false"));
    let grace = take("appKillPodDeletionGracePeriod");
    let operation = match (kill, status) {
        (Some(_), Some(_)) => return Err(CommandError::KillAndStatus),
        (Some(id), None) => Some((Operation::kill(grace.as_deref())?, id)),
        (None, status) => status.map(|id| (Operation::Status, id)),
    };
    if let Some((operation, id)) = operation {
        return manage::run(&connection, operation, &id, &namespace)
            .await
            .map(|()| ExitCode::SUCCESS);
    }

    if !conf.contains_key("spark.submit.deployMode") {
        warnings.push("--deploy-mode is not given; the driver runs in the cluster, where Spark would run it here".into());
    }
    let job = Job::new(flags, conf, &arguments.application, &files::load_uri)?;
    let submitter = Submitter {
        namespace: manage::checked_namespace(&namespace)?.into(),
        queue: arguments.queue,
        conf_files: conf_dirs::spark_files()?,
        hadoop_files: conf_dirs::hadoop_files()?,
    };
    let mut made = job.driver(submitter)?;
    warnings.iter().chain(&made.warnings).for_each(output::warn);
    let session = Session::open(&connection, Some(&namespace)).await?;
    let driver = create(&session, &mut made).await?;
    follow::run(&session, driver, &made.container, waits).await
}

pub fn run(connection: &Connection, arguments: Arguments) -> Result<ExitCode, CommandError> {
    runtime()?.block_on(serve(connection, arguments))
}
