//! `muster check`.

use std::fmt::Display;
use std::time::Duration;

use muster_engine::{Collection, Request};

use super::error::{CommandError, CreateError};
use super::files::{Files, Problems};
use super::flags::Namespace;
use super::{drafts, output};
use crate::app::api_error::FetchError;
use crate::app::client::{Connection, Session, read_snapshot, runtime};
use crate::app::draft::{Draft, PlannedObject, Validated, Validator};
use crate::app::install::Definition;
use crate::app::options::Options;
use crate::app::report::text::{safe, safe_lines};
use crate::app::report::why::never_fits;
use crate::app::report::{Kind, Work};

/// The cluster is optional for `check`, so a slow one must not hold it up for long.
const TIMEOUT: Duration = Duration::from_secs(20);
const NOT_HELD: &str = "it is neither suspended nor gated: muster submit adds that, and so does a cluster that serves \
                        MutatingAdmissionPolicy";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    place: Namespace,
    /// Check only the manifest, and do not contact a cluster
    #[arg(long)]
    offline: bool,
}

async fn try_connect(connection: &Connection, place: &Namespace) -> Option<Session> {
    let cause = match tokio::time::timeout(TIMEOUT, place.open(connection)).await {
        Ok(Ok(session)) => return Some(session),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("the cluster gave no answer within {TIMEOUT:?}"),
    };
    output::warn(format!("checked without a cluster: {cause}"));
    None
}

/// The result of a server-side dry run. Later variants are worse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum DryRunResult {
    Accepted,
    /// An item is forbidden to this user or for now, so its content was not checked in full.
    Doubtful,
    ItemRefused,
    Refused,
}

impl DryRunResult {
    fn line(self) -> &'static str {
        match self {
            Self::Accepted => "the API server finds no error",
            Self::Doubtful => "the API server accepts it, but as things are it refuses an item",
            Self::ItemRefused => "the API server refuses an item",
            Self::Refused => "the API server refuses it",
        }
    }
}

/// Whether an item is forbidden for what it is, whoever creates it and whenever: by Pod Security or a LimitRange.
fn is_forbidden_for_good(message: &str) -> bool {
    ["violates PodSecurity", " usage per ", " ratio per "]
        .iter()
        .any(|words| message.contains(words))
}

/// Creates the object and its items as a dry run. The API server would otherwise see the items only after admission.
async fn dry_run(
    session: &Session,
    draft: &Draft<'_>,
    namespace: &str,
    items: Vec<PlannedObject>,
    problems: &mut Problems,
) -> DryRunResult {
    let items = items
        .into_iter()
        .map(|item| (item.subject, item.is_optional, Draft::new(item.object)));
    let mut outcome = DryRunResult::Accepted;
    for (subject, is_optional, object) in [(String::new(), false, draft.clone())]
        .into_iter()
        .chain(items)
    {
        let says = |message: &dyn Display| draft.says(format!("{subject}{message}"));
        match drafts::create(session, &object, namespace, true).await {
            // Unknown fields were already reported, with their line numbers.
            Ok((_, warnings)) => {
                let fresh = warnings
                    .iter()
                    .filter(|warning| !warning.starts_with("unknown field"));
                fresh.for_each(|warning| output::warn(says(warning)));
            }
            Err(CreateError::Request(error)) if error.code == Some(409) && subject.is_empty() => {
                output::warn(says(&error))
            }
            Err(CreateError::Request(error)) if error.code == Some(409) => {}
            Err(error) if subject.is_empty() => {
                problems.add(says(&error));
                return DryRunResult::Refused;
            }
            // An item is created later, with the controller's rights, and when there is room in its quotas.
            Err(CreateError::Request(error))
                if error.code == Some(403) && !is_forbidden_for_good(&error.message) =>
            {
                if !error.message.contains("exceeded quota") {
                    output::warn(says(&format!(
                        "as things are, it would be refused: {error}"
                    )));
                    outcome = outcome.max(DryRunResult::Doubtful);
                }
            }
            Err(error) if is_optional => {
                output::warn(says(&error));
                outcome = outcome.max(DryRunResult::Doubtful);
            }
            Err(error) => {
                problems.add(says(&error));
                outcome = DryRunResult::ItemRefused;
            }
        }
    }
    outcome
}

/// Whether the cluster's CRD of its kind is another operator's, as far as the user may read that.
async fn is_foreign(session: &Session, work: &Work) -> bool {
    let own = Definition::of(&*work.dialect);
    let path = Collection::all("apiextensions.k8s.io/v1", "customresourcedefinitions")
        .object_path("", &own.name);
    session
        .call(Request::get(path))
        .await
        .is_ok_and(|live| own.is_foreign(&live))
}

fn unchecked(cause: impl Display) -> String {
    format!("whether it fits is not checked: {cause}")
}

/// The line that says whether it could ever fit.
async fn fit(
    session: &Session,
    draft: &Draft<'_>,
    validated: &Validated,
    problems: &mut Problems,
) -> Result<String, FetchError> {
    let work = Work::new(&validated.dialect, validated.object.clone());
    let own = Session {
        client: session.client.clone(),
        namespace: work.object.meta.namespace.to_string(),
    };
    let (snapshot, key) = (
        read_snapshot(&own, std::slice::from_ref(&work), None).await?,
        work.object.meta.key(),
    );
    let fault = snapshot.fault(&key).map(ToString::to_string);
    let unserved = match snapshot.wrapper(&key) {
        _ if is_foreign(session, &work).await => {
            Some("the cluster's CRD of this kind is another operator's")
        }
        None if snapshot.has_flags => Some("the controller runs with --disable for this API"),
        _ => fault.as_deref().filter(|_| snapshot.has_flags),
    };
    if let Some(cause) = unserved {
        problems.add(draft.says(format!("Muster would not start it: {cause}")));
        return Ok("Muster would not start it".into());
    }
    let Some(inquiry) = snapshot.inquiry(&key).filter(|_| fault.is_none()) else {
        return Ok(unchecked(
            fault
                .as_deref()
                .unwrap_or("it would not wait in a queue of its own"),
        ));
    };
    let (obstacles, queue) = (never_fits(&snapshot, &work), &inquiry.pending.queues.queue);
    obstacles
        .iter()
        .for_each(|obstacle| problems.add(draft.says(format!("it can never start: {obstacle}"))));
    let passing = snapshot
        .obstacle(&key)
        .filter(|why| !obstacles.contains(&why.message));
    passing
        .iter()
        .for_each(|why| output::warn(draft.says(format!("it would wait: {}", why.message))));
    let backend = snapshot
        .wrapper(&key)
        .and_then(|(_, record)| record.backend.as_ref());
    Ok(
        match (obstacles.is_empty(), snapshot.unseen.as_slice(), backend) {
            (false, ..) => format!("it can never start in queue {queue}"),
            (true, [], None) => {
                format!("it can fit queue {queue}, the namespace's quotas and the nodes")
            }
            (true, [], Some(backend)) => {
                format!(
                    "it can fit queue {queue} and the namespace's quotas; {} decides on the rest",
                    backend.name
                )
            }
            (true, unseen, _) => {
                format!(
                    "nothing that you may read keeps it from queue {queue}, but\n    {}",
                    unseen.join("\n    ")
                )
            }
        },
    )
}

async fn check(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    let (loaded, mut problems, place) = (
        arguments.files.load()?,
        Problems::default(),
        &arguments.place,
    );
    let written = loaded.drafts(&mut problems);
    let mut validator = Validator::new(Options::default().settings()?, &written);
    // If an object had errors and was left out, wrapping the rest would check something the user never wrote.
    let all = if problems.end("").is_ok() {
        drafts::wrap(&validator, written)?
    } else {
        written
    };
    let session = if arguments.offline || all.is_empty() {
        None
    } else {
        try_connect(connection, place).await
    };
    if let Some(session) = &session {
        drafts::read_inputs(session, &mut validator, &all, place).await;
    }
    let default = connection.namespace();
    for draft in &all {
        let Some((namespace, validated)) =
            problems.take(drafts::validate(&validator, draft, place, &default))
        else {
            continue;
        };
        let mut lines = validated
            .iter()
            .flat_map(Validated::request)
            .map(|line| safe(&line))
            .collect::<Vec<_>>();
        lines.extend(
            draft
                .gang()
                .map(|gang| safe(&format!("it is a pod of {}", Kind::GANG.reference(gang)))),
        );
        if draft.has_unknown_size() {
            lines.push(unchecked("only its operator can work out its pods"));
        }
        if draft.clone().hold() {
            lines.push(NOT_HELD.into());
        }
        if !validator.is_work(draft) && !validator.goes_with_work(draft) {
            let message = draft.says(format!("kind: Muster does not serve {}", draft.kind()));
            // `submit` creates it as it is beside work, and refuses it alone.
            if all.iter().any(|other| validator.is_work(other)) {
                output::warn(&message)
            } else {
                problems.add(&message)
            }
            lines.push("it is no work, and no queue holds it back".into());
        }
        if let Some(session) = &session {
            let items = validated
                .iter()
                .flat_map(|validated| validator.planned(validated))
                .collect();
            let outcome = dry_run(session, draft, &namespace, items, &mut problems).await;
            lines.push(outcome.line().into());
            if let Some(validated) = validated
                .as_ref()
                .filter(|_| outcome != DryRunResult::Refused)
            {
                let line = fit(session, draft, validated, &mut problems).await;
                lines.push(line.unwrap_or_else(unchecked));
            }
        }
        let lines = lines
            .iter()
            .map(|line| format!("\n  {line}"))
            .collect::<String>();
        output::say(&safe_lines(&format!("{}{lines}", safe(&draft.reference()))))?;
    }
    problems.end("the check has failed")
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    let runtime = runtime()?;
    let result = runtime.block_on(check(connection, arguments));
    // A pending DNS lookup would otherwise keep the process from exiting.
    runtime.shutdown_background();
    result
}
