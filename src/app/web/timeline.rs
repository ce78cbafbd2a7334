//! The states and attempts that a wrapper has been through, as far as its record tells.

use muster_api::{State, Time, WrapperStatus};

use super::stage::Stage;

#[derive(Debug, PartialEq)]
pub struct Step {
    pub at: Time,
    /// The wrapper's stage from then on.
    pub stage: Stage,
    pub title: String,
    pub detail: String,
}

/// Oldest first.
pub fn timeline(created: Time, record: Option<&WrapperStatus>) -> Vec<Step> {
    let step = |at, stage, title: String, detail: &str| Step {
        at,
        stage,
        title,
        detail: detail.into(),
    };
    let mut steps = vec![step(created, Stage::Waiting, "Submitted".into(), "")];
    let Some(record) = record else { return steps };
    let admitted = |attempt, at, detail: &str| {
        step(
            at,
            Stage::Running,
            format!("Attempt {attempt} admitted"),
            detail,
        )
    };
    if let Some((oldest, at)) = record
        .history
        .first()
        .filter(|past| past.attempt > 1)
        .zip(record.first_admitted_at)
    {
        steps.push(admitted(
            1,
            at,
            &format!(
                "The record keeps no more of the attempts before {}.",
                oldest.attempt
            ),
        ));
    }
    for past in &record.history {
        steps.push(admitted(past.attempt, past.admitted_at, ""));
        let title = format!("Attempt {} ended: {}", past.attempt, past.reason);
        steps.push(step(past.ended_at, Stage::Waiting, title, &past.message));
    }
    let is_past = record
        .history
        .last()
        .is_some_and(|past| past.attempt == record.attempt);
    if let Some(at) = record.admitted_at.filter(|_| !is_past) {
        steps.push(admitted(record.attempt, at, ""));
        // With one item, these would only repeat the wrapper's own states.
        let has_several = record.items.len() > 1;
        for item in &record.items {
            let started = item
                .started_at
                .filter(|_| has_several && !item.task_groups.is_empty() || record.state.is_final());
            steps.extend(
                started.map(|at| step(at, Stage::Running, format!("{} started", item.name), "")),
            );
            let ended = format!("{} is {:?}", item.name, item.state);
            steps.extend(
                item.finished_at
                    .filter(|_| has_several)
                    .map(|at| step(at, Stage::Running, ended, "")),
            );
        }
    }
    // Times are stored to different precisions, so within a second the order above holds.
    steps.sort_by_key(|step| step.at.whole_seconds());
    if record.state != State::Pending || steps.len() > 1 {
        let at = steps
            .iter()
            .map(|step| step.at)
            .fold(record.since, Time::max);
        let at = if record.state.is_active() {
            record.since
        } else {
            at
        };
        let place = steps
            .iter()
            .rposition(|step| step.at.whole_seconds() <= at)
            .map_or(1, |before| before + 1);
        steps.insert(
            place,
            step(
                at,
                Stage::of(record.state),
                format!("{:?}", record.state),
                "",
            ),
        );
    }
    steps
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;

    use super::*;

    fn titles(record: &str) -> Vec<String> {
        let record = yaml(&record.replace('@', "1970-01-01T00:00:"));
        timeline(Time::default(), Some(&record))
            .into_iter()
            .map(|step| step.title)
            .collect()
    }

    #[test]
    fn each_attempt_appears_once_and_the_present_state_comes_last() {
        let first = "history: [{attempt: 1, admittedAt: '@01Z', endedAt: '@02Z', reason: Preempted, message: m}]";
        let before = [
            "Submitted",
            "Attempt 1 admitted",
            "Attempt 1 ended: Preempted",
        ];
        assert_eq!(titles("{state: Pending}"), ["Submitted"]);
        assert_eq!(
            titles(&format!(
                "{{state: Requeuing, since: '@02Z', attempt: 1, admittedAt: '@01Z', {first}}}"
            )),
            [&before[..], &["Requeuing"]].concat()
        );
        assert_eq!(
            titles(&format!(
                "{{state: Failed, since: '@03Z', attempt: 2, admittedAt: '@03.5Z', {first}}}"
            )),
            [&before[..], &["Attempt 2 admitted", "Failed"]].concat()
        );
    }
}
