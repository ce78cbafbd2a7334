//! Why a command fails. `cli::run` prints the message and exits with code 1.

use std::io;
use std::path::PathBuf;

use muster_api::{GroupKind, ParseError, ReadError, State};

use crate::app::api_error::{ApiError, FetchError};
use crate::app::client::{ConnectError, FindError};
use crate::app::controller::ControllerError;
use crate::app::draft::spark::SparkFlagError;
use crate::app::draft::{DraftError, Located};
use crate::app::import::ImportError;
use crate::app::install::CODEFLARE;
use crate::app::manifest::LoadError;
use crate::app::options::AllowKindError;
use crate::app::report::SuspendError;
use crate::app::report::containers::ContainerError;
use crate::app::simulate::{InputError, ReplayError};

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Request(#[from] ApiError),
    #[error(transparent)]
    Fetch(#[from] FetchError),
    #[error(transparent)]
    Find(#[from] FindError),
    #[error(transparent)]
    AllowKind(#[from] AllowKindError),
    #[error(transparent)]
    Controller(#[from] ControllerError),
    #[error(transparent)]
    Draft(#[from] Located<DraftError>),
    #[error(transparent)]
    SparkFlags(#[from] SparkFlagError),
    #[error(transparent)]
    Suspend(#[from] SuspendError),
    #[error(transparent)]
    Container(#[from] ContainerError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Yaml(#[from] serde_saphyr::SerializeError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("--log: {0}")]
    LogFilter(#[from] tracing_subscriber::filter::ParseError),
    #[error("{}", Vec::from_iter(.0.iter().map(Self::to_string)).join("\n"))]
    Several(Vec<Self>),

    // Input and output.
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error("cannot print: {0}")]
    Print(io::Error),
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("name a manifest with -f")]
    NoFile,
    #[error("standard input can be read only once, but - is given twice")]
    StdinTwice,
    #[error("there is no object in {}", .0.join(", "))]
    NoObject(Vec<String>),
    #[error("{outcome}: {count} error{}", plural(*count))]
    InvalidInput { outcome: &'static str, count: usize },

    // Choosing work.
    #[error("{0:?} is not the name of a namespace")]
    BadNamespace(String),
    #[error("the selector is empty; to mean all work, say --all")]
    EmptySelector,
    #[error("this cluster has none of Muster's kinds; see muster doctor")]
    NoKinds,
    #[error("{0}; try one namespace, without -A")]
    AllNamespaces(ApiError),

    // `import`.
    #[error(transparent)]
    Import(#[from] ImportError),
    #[error(
        "this cluster has no kind ClusterQueue, so Kueue is not installed; name its manifests with -f"
    )]
    NoKueue,

    // `usage`.
    #[error("the period would begin on {0}, after its end on {1}")]
    EmptyPeriod(String, String),
    #[error("{0}; an administrator can bind the ClusterRole muster-usage-reader to you")]
    UsageForbidden(ApiError),
    #[error("this cluster has no kind UsageRecord; install or upgrade Muster's CRDs")]
    NoUsageRecords,
    #[error(transparent)]
    Csv(#[from] csv::Error),

    // `submit`.
    #[error(
        "a manifest says itself what its pods are, so -f goes with no flag for pods or for Spark"
    )]
    FlagsWithManifest,
    #[error(
        "--pods, --cpu, --memory, --gpu, --resource and --env are not for Spark; use its own flags"
    )]
    PodFlagsWithSpark,
    #[error("say what to run: -f FILE, --image IMAGE, or spark-submit's flags\n{examples}")]
    NothingToRun { examples: &'static str },
    #[error("there is no work in it, and nothing that makes pods; use kubectl apply")]
    NoWork,
    #[error("--name is for one wrapper, but there are {0}")]
    NameForSeveral(usize),
    #[error("a schedule has no end to wait for")]
    WaitForNewSchedule,
    #[error("spark-submit's command line goes after muster submit")]
    MisplacedSparkSubmit,
    #[error("{}", one_line(.0).replacen("error: ", "", 1))]
    PastedFlags(clap::Error),
    #[error(transparent)]
    Create(#[from] Located<CreateError>),

    // `spark-submit`.
    #[error("give --kill or --status, not both")]
    KillAndStatus,
    #[error("application {application} did not finish: {why}")]
    DriverStopped { application: String, why: String },

    // `suspend`, `resume` and `delete`.
    #[error("cannot {verb} {name}: {cause}")]
    Change {
        verb: &'static str,
        name: String,
        cause: Box<Self>,
    },

    // `wait`.
    #[error("there is no such work to wait for")]
    NothingToWaitFor,
    #[error("{0} is a schedule, and has no end to wait for")]
    WaitForSchedule(String),
    #[error("{name} has failed; see muster why -n {namespace} {name}")]
    WorkFailed { name: String, namespace: String },
    #[error("{name} is {state:?}, and so will not be {goal:?}")]
    WrongEnd {
        name: String,
        state: State,
        goal: State,
    },
    #[error("{0} was deleted before its result was seen")]
    WorkDeleted(String),

    // `logs`.
    #[error("the log of {container} cannot be read: {cause}")]
    Log { container: String, cause: ApiError },
    #[error("its saved log cannot be read: {0}")]
    SavedLog(ApiError),
    #[error("some logs could not be read")]
    IncompleteLogs,
    #[error("{0} has no previous log: none was saved at a retry, and no container has restarted")]
    NoPreviousLog(String),
    #[error("{0} has no run")]
    NoRun(String),

    // `simulate`.
    #[error(transparent)]
    Scenario(#[from] InputError),
    #[error(transparent)]
    Replay(#[from] ReplayError),
    #[error("--svg takes a file; to print the timeline, use --output svg")]
    SvgToStdout,

    // `doctor` and `ui`.
    #[error("found {count} problem{}", plural(*count))]
    Unhealthy { count: usize },
    #[error("cannot listen on port {port}: {cause}; choose another with --port")]
    Listen { port: u16, cause: io::Error },
}

/// Why an object was not created.
#[derive(Debug, thiserror::Error)]
pub enum CreateError {
    #[error(transparent)]
    Request(#[from] ApiError),
    /// Kept apart from `Request`, since a 403 or 409 here says nothing about the object.
    #[error(transparent)]
    Discovery(ApiError),
    #[error("{0}; choose another name with --name, or use muster delete")]
    NameTaken(ApiError),
    #[error("the cluster has no kind {0}; its CRD is not installed")]
    UnknownKind(GroupKind),
    #[error("apiVersion: that is not a version such as v1 or batch/v1")]
    BadVersion,
    #[error(
        "apiVersion: the cluster serves {kind} as {served}, and not as {written}{}",
        if kind == "AppWrapper" { "; muster convert makes a Wrapper of it" } else { "" }
    )]
    VersionNotServed {
        kind: String,
        served: String,
        written: String,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(
        "Muster needs Kubernetes 1.30 or later, for its admission policy; this cluster has {0}"
    )]
    OldKubernetes(String),
    #[error("cannot {verb} {object}: {cause}")]
    Request {
        verb: &'static str,
        object: String,
        cause: ApiError,
    },
    #[error("{definition} is not served: {conditions}")]
    NotEstablished {
        definition: String,
        conditions: String,
    },
    #[error(
        "--codeflare-api: the CRD {CODEFLARE} holds {stored} objects, which cannot become {chosen}. To switch, let them \
         end and delete the CRD, which deletes them all"
    )]
    CodeflareVersion { stored: String, chosen: String },
    #[error("--{flag}-namespace: there is no {namespace}; create it first")]
    NoNamespace {
        flag: &'static str,
        namespace: String,
    },
    #[error("Helm installed Muster in this cluster: use helm upgrade or helm uninstall")]
    OwnedByHelm,
    #[error("the controller runs in this cluster: give --image, or run muster uninstall first")]
    ControllerInCluster,
    #[error("a controller still runs, and would hold the work again: stop it first")]
    ControllerRuns,
    #[error(
        "Muster's admission policies are still in force, and would hold the work's pods. If you applied them yourself, \
         delete them first; they have the label app.kubernetes.io/name=muster"
    )]
    PoliciesInForce,
    #[error(
        "some plain work still waits; once the cause is gone, run muster uninstall --release again"
    )]
    StillHeld,
}

#[derive(Debug, thiserror::Error)]
pub enum BadFlagValue {
    #[error("that is not the name of a namespace")]
    Namespace,
    #[error("write a date such as 2030-01-31")]
    Date,
    #[error("write true or false")]
    Boolean,
    #[error("write cpu=1,memory=2Gi")]
    Resources,
    #[error(transparent)]
    Quantity(#[from] ParseError),
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// clap's words for a wrong flag, on one line and without the usage.
pub fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let paragraphs = text
        .split("\n\n")
        .filter(|text| !text.starts_with("Usage:") && !text.starts_with("For more"));
    Vec::from_iter(paragraphs.map(|text| Vec::from_iter(text.lines().map(str::trim)).join(" ")))
        .join("; ")
}
