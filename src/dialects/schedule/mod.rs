//! Kubeflow's ScheduledSparkApplication: which run to create and which to delete, now.
//!
//! A run is named after the time at which it was due, and `nextRun` moves on only once that run exists. So a crash at
//! any point neither loses a run nor makes one twice.

mod timetable;
mod wire;

use muster_api::crd::Names;
use muster_api::{Labels, State, Time, names};
use muster_workload::lifecycle::Clock;
use muster_workload::view::{Meta, Raw, Uid};
use serde_json::{Value, json};
use smol_str::SmolStr;

use crate::error::{AtField, SpecError};

pub use self::timetable::Timetable;
use self::wire::Spec;
pub use self::wire::{NAMES, OWN_FIELD, Status, definition};
use crate::{DelegatedRights, kubeflow, read_spec, read_status};

pub const RUN: Names = kubeflow::NAMES;
const NAME_LABEL: &str = "sparkoperator.k8s.io/scheduled-app-name";
const MAX_LISTED: usize = 100;

#[derive(Clone, Debug)]
pub struct Run {
    pub name: SmolStr,
    pub uid: Uid,
    pub created: Time,
    pub state: State,
}

/// What the API server answered to the latest create or read of a run.
#[derive(Clone, Debug, Default)]
pub enum Answer {
    #[default]
    None,
    /// The run of this name exists, or did.
    Made(SmolStr),
    Refused(String),
    /// The schedule has no run of this name.
    Absent(SmolStr),
}

#[derive(Debug, Default)]
pub struct Plan {
    pub create: Option<(SmolStr, Value)>,
    pub delete: Vec<Run>,
    /// The last run, if the cache lacks it. The next one waits until a live read shows that it is gone.
    pub read: Option<SmolStr>,
    /// Only if it has changed.
    pub status: Option<Status>,
}

/// A schedule needs the rights that each of its runs needs.
pub fn delegated_rights() -> DelegatedRights {
    let templates = "[{'apiVersion': dyn('sparkoperator.k8s.io/v1beta2'), 'kind': dyn('SparkApplication'), \
                     'spec': dyn(spec.template)}]";
    DelegatedRights {
        templates,
        rights: Vec::new(),
        unchecked_fields: &["suspend"],
    }
}

/// The application that it would create next, or why it would create none.
pub fn sample_run(object: &Raw) -> Result<Value, SpecError> {
    let spec: Spec = read_spec(object)?;
    timetable_of(&spec)?;
    render(
        &object.meta,
        &spec,
        &run_name(&object.meta.name, Time::default()),
    )
}

fn timetable_of(spec: &Spec) -> Result<Timetable, SpecError> {
    let (timetable, policy) = (
        Timetable::new(&spec.schedule, &spec.time_zone)?,
        spec.concurrency_policy.as_str(),
    );
    if !matches!(policy, "" | "Allow" | "Forbid" | "Replace") {
        let cause = SpecError::NotSupported {
            value: policy.into(),
            choices: "Allow, Forbid and Replace",
        };
        return Err(cause.at("spec.concurrencyPolicy"));
    }
    Ok(timetable)
}

/// Kubeflow's name where that is a valid one for an application, and otherwise one that is.
fn run_name(schedule: &str, due: Time) -> SmolStr {
    let seconds = due.timestamp().as_second();
    if schedule.len() <= 43
        && !schedule.contains('.')
        && schedule.starts_with(|c: char| c.is_ascii_lowercase())
    {
        return format!("{schedule}-{seconds}000000000").into();
    }
    let start = names::dns_label(schedule.trim_start_matches(|c: char| !c.is_ascii_lowercase()));
    let start = if start.starts_with(|c: char| c.is_ascii_lowercase()) {
        &start
    } else {
        "run"
    };
    format!("{start:.43}-{}-{seconds}", names::digest(schedule, 8)).into()
}

fn render(meta: &Meta, spec: &Spec, name: &str) -> Result<Value, SpecError> {
    // Argo CD prunes what has its tracking label and is not in its repository.
    let mut labels = meta.labels.clone();
    labels.retain(|key, _| {
        key != "app.kubernetes.io/instance" && !key.starts_with("argocd.argoproj.io/")
    });
    // With Velero's labels, a run would be held as one that was restored.
    labels.retain(|key, _| !key.starts_with("velero.io/"));
    labels.insert(NAME_LABEL.into(), names::shortened(&meta.name));
    let annotations: Labels = meta
        .annotations
        .clone()
        .into_iter()
        .filter(|(key, _)| key.starts_with("muster.dev/"))
        .collect();
    let owner = json!({"apiVersion": NAMES.api_version(), "kind": NAMES.kind, "name": meta.name, "uid": meta.uid});
    Ok(json!({
        "apiVersion": RUN.api_version(),
        "kind": RUN.kind,
        "metadata": {"name": name, "labels": labels, "annotations": annotations, "ownerReferences": [owner]},
        "spec": spec.template.tree().at("spec.template")?,
    }))
}

fn fault_of(mut run: Value, schedule: &Meta) -> Option<String> {
    run["metadata"]["namespace"] = schedule.namespace.as_str().into();
    kubeflow::fault(&serde_json::from_str(&run.to_string()).ok()?).map(|fault| fault.to_string())
}

pub fn plan(object: &Raw, mut runs: Vec<Run>, answer: &Answer, clock: &Clock) -> Plan {
    let stored: Status = read_status(object).ok().flatten().unwrap_or_default();
    let (mut plan, mut status) = (
        Plan::default(),
        Status {
            reason: String::new(),
            ..stored.clone()
        },
    );
    runs.sort_by(|a, b| (b.created, &b.name).cmp(&(a.created, &a.name)));
    let outcome = read_spec(object)
        .map_err(SpecError::from)
        .and_then(|spec: Spec| {
            prune(&object.meta, &spec, &runs, &mut status, &mut plan);
            fire(
                &object.meta,
                &spec,
                &runs,
                answer,
                clock,
                &mut status,
                &mut plan,
            )
        });
    status.schedule_state = if outcome.is_ok() {
        "Scheduled"
    } else {
        "FailedValidation"
    }
    .into();
    if let Err(cause) = outcome {
        (status.reason, status.next_run) = (cause.to_string(), None);
    }
    Plan {
        status: (status != stored).then_some(status),
        ..plan
    }
}

fn prune(meta: &Meta, spec: &Spec, runs: &[Run], status: &mut Status, plan: &mut Plan) {
    // Until nextRun has moved on, the run for it is the only proof that it was made.
    let proof = status.next_run.map(|due| run_name(&meta.name, due));
    let mut keep = |state, limit: Option<u32>| {
        let ended: Vec<_> = runs.iter().filter(|run| run.state == state).collect();
        let (kept, old) = ended.split_at(ended.len().min(limit.unwrap_or(1) as usize));
        plan.delete.extend(
            old.iter()
                .filter(|run| Some(&run.name) != proof.as_ref())
                .map(|run| Run::clone(run)),
        );
        kept.iter()
            .take(MAX_LISTED)
            .map(|run| run.name.to_string())
            .collect()
    };
    status.past_successful_run_names = keep(State::Completed, spec.successful_run_history_limit);
    status.past_failed_run_names = keep(State::Failed, spec.failed_run_history_limit);
}

fn fire(
    meta: &Meta,
    spec: &Spec,
    runs: &[Run],
    answer: &Answer,
    clock: &Clock,
    status: &mut Status,
    plan: &mut Plan,
) -> Result<(), SpecError> {
    let (timetable, policy) = (timetable_of(spec)?, spec.concurrency_policy.as_str());
    let observed = format!("{} {}", spec.schedule, spec.time_zone)
        .trim()
        .to_owned();
    let before = std::mem::replace(&mut status.observed_schedule, observed);
    // Kubeflow's operator leaves a nextRun, but does not say what it was worked out from.
    let (inherited, edited) = (
        before.is_empty(),
        !before.is_empty() && before != status.observed_schedule,
    );
    let Some(due) = status.next_run.filter(|_| !edited) else {
        status.next_run = Some(timetable.after(clock.now)?);
        return Ok(());
    };
    let name = run_name(&meta.name, due);
    // That operator names a run after the moment of its creation, and may have been stopped right after.
    let made = runs
        .iter()
        .find(|run| run.name == name || (inherited && run.created >= due));
    if made.is_some() || matches!(answer, Answer::Made(made) if *made == name) {
        status.last_run = Some(made.map_or(clock.now.whole_seconds(), |run| run.created));
        status.last_run_name = made.map_or(&name, |run| &run.name).to_string();
        // Times that were missed are not made up for.
        status.next_run = Some(timetable.after(clock.now.max(due))?);
        return Ok(());
    }
    if spec.suspend || !clock.passed(due) {
        return Ok(());
    }
    let mut open = runs.iter().filter(|run| !run.state.is_final()).peekable();
    let last = SmolStr::from(&status.last_run_name);
    let last_is_unseen = match answer {
        Answer::Absent(name) if *name == last => false,
        // The create was tried, so the read has been answered.
        Answer::Refused(_) => false,
        _ => names::is_plain_name(&last) && runs.iter().all(|run| run.name != last),
    };
    match (policy, open.peek()) {
        ("Forbid", Some(run)) => status.reason = format!("waiting for {} to end", run.name),
        ("Replace", Some(run)) if let Some(fault) = fault_of(render(meta, spec, &name)?, meta) => {
            status.reason = format!(
                "{} is not replaced, as spec.template is invalid: {fault:.1000}",
                run.name
            );
        }
        ("Replace", Some(_)) => plan.delete.extend(open.cloned()),
        ("Forbid" | "Replace", None) if last_is_unseen => plan.read = Some(last),
        _ => {
            plan.create = Some((name.clone(), render(meta, spec, &name)?));
            if let Answer::Refused(message) = answer {
                status.reason = format!("the run {name} cannot be created: {message:.1000}");
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
