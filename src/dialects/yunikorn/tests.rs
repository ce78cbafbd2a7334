use std::sync::Arc;

use muster_api::testing::amounts;
use muster_api::{MakeRoom, Reason, Span, State, Time};
use muster_workload::item::ValidatedItems;
use muster_workload::lifecycle;
use muster_workload::lifecycle::{Clock, Observed, StepInput, Verdict};
use muster_workload::testing::{owner, raw};
use muster_workload::view::Pod;

use super::*;
use crate::error::SpecError;
use crate::testing::{first_spec, validate_items};

const GROUPS: &str = "taskGroups: [{name: Main_Group, minMember: 2, minResource: {cpu: 0.5, example.com/fpga: '1'}}]";

fn object(spec: &str, status: &Value) -> Raw {
    raw(&format!(
        "{{metadata: {{namespace: team, name: a}}, spec: {{{spec}}}, status: {status}}}"
    ))
}

fn try_translate(spec: &str) -> Result<(Translation, ValidatedItems), SpecError> {
    let translation = first_spec(&YuniKorn, &object(spec, &Value::Null))?;
    let validated = validate_items(&YuniKorn, &translation)?;
    Ok((translation, validated))
}

fn group_of(validated: &ValidatedItems, metadata: &str) -> Option<String> {
    let metadata = metadata.replace("ID", "yunikorn.apache.org/app-id");
    let metadata = metadata.replace("GROUP", "yunikorn.apache.org/task-group-name");
    let pod = Pod::read(
        &raw(&format!("{{metadata: {{{metadata}}}, spec: {{}}}}")),
        None,
    )
    .unwrap();
    let takers: Vec<_> = validated
        .groups()
        .filter(|group| group.takes(&pod))
        .collect();
    assert!(takers.len() <= 1, "{metadata}");
    takers.first().map(|group| group.name.clone())
}

#[test]
fn a_pod_joins_by_the_first_spelling_that_it_has() {
    let validated = try_translate(GROUPS).unwrap().1;
    let (main, ungrouped) = (Some("main-group"), Some("ungrouped"));
    for (metadata, group) in [
        (
            "labels: {ID: team-a}, annotations: {GROUP: Main_Group}",
            main,
        ),
        (
            "labels: {GROUP: Main_Group}, annotations: {ID: team-a}",
            main,
        ),
        (
            "labels: {applicationId: team-a, spark-app-selector: other, GROUP: Main_Group}",
            main,
        ),
        (
            "labels: {ID: '', spark-app-selector: team-a, GROUP: Main_Group}",
            main,
        ),
        ("labels: {ID: team-a}", ungrouped),
        (
            "labels: {ID: team-a, GROUP: Main_Group}, annotations: {GROUP: unknown}",
            ungrouped,
        ),
        ("labels: {ID: other}, annotations: {ID: team-a}", None),
        (
            "labels: {applicationId: team-a}, annotations: {ID: other}",
            None,
        ),
        ("labels: {GROUP: Main_Group}", None),
    ] {
        assert_eq!(
            group_of(&validated, metadata).as_deref(),
            group,
            "{metadata}"
        );
    }
    assert_eq!(
        validated.items[0].groups[0].min_resource,
        amounts("{cpu: 500m, example.com/fpga: 1}")
    );
}

#[test]
fn names_that_look_alike_stay_apart() {
    let validated = try_translate("taskGroups: [{name: a-b}, {name: A_B}, {name: ungrouped}]")
        .unwrap()
        .1;
    let joined = ["a-b", "A_B", "ungrouped", "other"].map(|name| {
        group_of(
            &validated,
            &format!("labels: {{ID: team-a, GROUP: {name}}}"),
        )
        .unwrap()
    });
    assert!(
        joined
            .iter()
            .eq(validated.groups().map(|group| &group.name)),
        "{joined:?}"
    );
}

/// How it makes room, the seconds that a try waits, the retries, and the seconds between tries.
fn policy(spec: &str) -> (MakeRoom, Option<i64>, i32, i64) {
    let (Translation { spec, warnings, .. }, _) = try_translate(spec).unwrap();
    assert_eq!(warnings, [""; 0]);
    let (seconds, restart) = (|span: Span| span.as_millis() / 1000, spec.restart);
    (
        spec.make_room,
        spec.timeouts.pending.map(seconds),
        restart.limit.unwrap(),
        seconds(restart.backoff.initial.unwrap()),
    )
}

#[test]
fn each_policy_has_its_defaults() {
    let of = |name: &str| policy(&format!("schedulingPolicy: {{type: {name}}}"));
    assert_eq!(of("TryOnce"), (MakeRoom::Never, Some(10), 0, 10));
    assert_eq!(of("MaxRetry"), (MakeRoom::Never, Some(10), 3, 10));
    assert_eq!(of("TryReserve"), (MakeRoom::Reserve, None, 0, 10));
    assert_eq!(of("TryPreempt"), (MakeRoom::Preempt, None, 0, 10));
    assert_eq!(policy(""), of("TryPreempt"));
}

#[test]
fn earlier_spellings_mean_the_same() {
    for spec in [
        "schedulingPolicy: {type: TryReserve, parameters: {timeout: '60', retrySecond: '5'}}",
        "schedulingPolicy: {name: TryReserve, parameters: {timeout: 1m, retrySecond: 5s}}",
        "policy: {policy: TryReserve, timeout: 60, retrySecond: 5}",
        "policy: {policy: TryReserve, retrySecond: 5}, maxPendingSeconds: 60",
    ] {
        assert_eq!(policy(spec), (MakeRoom::Reserve, Some(60), 3, 5), "{spec}");
    }
    let validated = try_translate("minMember: 3, taskGroups: [{groupName: old}]")
        .unwrap()
        .1;
    assert!(
        validated
            .groups()
            .map(|group| (&*group.name, group.min_member))
            .eq([("old", 1), ("ungrouped", 3)])
    );
}

#[test]
fn what_has_no_effect_is_told() {
    let spec = "appId: mine, maxPendingSeconds: 5, taskGroups: [{name: a, annotations: {a: b}}], \
                schedulingPolicy: {type: TryOnce, parameters: {timeout: '9', maxRetry: '2', colour: red}}";
    let Translation { spec, warnings, .. } = try_translate(spec).unwrap().0;
    let fields = warnings.iter().map(|warning| {
        warning
            .split(" is ignored")
            .next()
            .unwrap()
            .rsplit('.')
            .next()
            .unwrap()
    });
    assert!(
        fields.eq([
            "appId",
            "annotations",
            "colour",
            "maxPendingSeconds",
            "maxRetry"
        ]),
        "{warnings:?}"
    );
    assert_eq!(
        (spec.timeouts.pending, spec.restart.limit),
        (Some(Span::seconds(9)), Some(0))
    );
}

#[test]
fn a_bad_field_is_named() {
    let many = format!(
        "taskGroups: {}",
        json!(Vec::from_iter(
            (0..64).map(|n| json!({"name": n.to_string()}))
        ))
    );
    for (spec, words) in [
        (
            "schedulingPolicy: {type: TryHard}",
            "spec.schedulingPolicy.type: \"TryHard\" is none of",
        ),
        (
            "schedulingPolicy: {parameters: {timeout: soon}}",
            "parameters.timeout: \"soon\"",
        ),
        (
            "schedulingPolicy: {parameters: {maxRetry: '-1'}}",
            "parameters.maxRetry: \"-1\"",
        ),
        (
            "policy: {retrySecond: -5}",
            "spec.policy.retrySecond: \"-5\"",
        ),
        (
            "taskGroups: [{minMember: 1}]",
            "spec.taskGroups[0] has no name",
        ),
        (
            "taskGroups: [{name: a}, {name: a}]",
            "spec.taskGroups[1]: an earlier group",
        ),
        (
            "taskGroups: [{name: a, minMember: -1}]",
            "spec.taskGroups[0].minMember: -1",
        ),
        (
            "taskGroups: [{name: a, minMember: 20001}]",
            "limit of 20000",
        ),
        (
            "taskGroups: [{name: a, tolerations: [{operator: Is}]}]",
            "tolerations[0].operator",
        ),
        (
            "taskGroups: [{name: a, affinity: {nodeAffinity: 1}}]",
            "affinity.nodeAffinity",
        ),
        (&many, "limit of 63 task groups"),
    ] {
        let error = try_translate(spec).unwrap_err().to_string();
        assert!(error.contains(words), "{spec}: {error}");
    }
}

/// An Application as the engine steps it.
struct Play {
    spec: WrapperSpec,
    validated: ValidatedItems,
    record: WrapperStatus,
}

impl Play {
    fn new(spec: &str) -> Self {
        let (translation, validated) = try_translate(spec).unwrap();
        let mut record = WrapperStatus::default();
        lifecycle::list_items(&mut record, &validated, |_, _| Default::default());
        Self {
            spec: translation.spec,
            validated,
            record,
        }
    }

    fn admitted(spec: &str) -> Self {
        let mut play = Self::new(spec);
        lifecycle::admit(&mut play.record, &play.validated, Time::default());
        play
    }

    /// Its state at this second, with member pods in these phases.
    fn at(&mut self, second: i64, phases: &[&str]) -> String {
        let mut labels = owner().labels(1, ITEM);
        labels.insert(muster_api::labels::TASK_GROUP.into(), "main-group".into());
        let pod = |phase| {
            json!({"metadata": {"labels": labels}, "spec": {}, "status": {"phase": phase}})
                .to_string()
        };
        let pods = phases
            .iter()
            .map(|phase| Arc::new(Pod::read(&raw(&pod(phase)), None).unwrap()))
            .collect();
        let (spec, now) = (&self.spec, Time::default() + Span::seconds(second));
        let observed = &Observed::new(&self.record, Vec::new(), pods, &Default::default());
        let (validated, clock, verdict) = (&self.validated, &Clock::at(now), Verdict::Nothing);
        let input = StepInput {
            spec,
            timeouts: spec.timeouts,
            validated,
            observed,
            verdict,
            clock,
        };
        self.record = lifecycle::advance(&input, &self.record);
        let record = &self.record;
        let report = |before, now| {
            YuniKorn.status(&Report {
                object: &object("", before),
                spec,
                record,
                observed,
                now,
            })
        };
        let status = report(&Value::Null, now);
        assert_eq!(report(&status, now + Span::seconds(99)), status);
        assert_eq!(
            (&status["appID"], &status["appstatus"]),
            (&json!("team-a"), &status["applicationState"])
        );
        status["applicationState"].as_str().unwrap().to_owned()
    }
}

#[test]
fn it_is_completed_once_it_has_been_without_pods_for_the_idle_timeout() {
    let mut play = Play::admitted(GROUPS);
    assert_eq!(play.at(100, &[]), "Starting");
    assert_eq!(play.at(101, &["Running", "Pending"]), "Starting");
    assert_eq!(play.at(102, &["Running", "Running"]), "Running");
    assert_eq!(play.at(103, &["Succeeded", "Succeeded"]), "Waiting");
    assert_eq!(play.at(132, &["Running"]), "Running");
    assert_eq!(play.at(140, &[]), "Waiting");
    assert_eq!(play.at(169, &[]), "Waiting");
    assert_eq!(play.at(170, &[]), "Completed");
}

#[test]
fn one_that_is_admitted_again_after_its_last_pod_is_completed_unless_more_come() {
    let short = ", policy: {parameters: {placeholderTimeoutInSeconds: '20'}}";
    let cases: [(_, &[&str], &[&str], _, _); 4] = [
        ("", &["Succeeded"; 2], &[], 130, ["Waiting", "Completed"]),
        (short, &["Succeeded"; 2], &[], 120, ["Waiting", "Completed"]),
        ("", &["Succeeded"; 2], &["Running"; 2], 130, ["Running"; 2]),
        ("", &["Running"; 2], &[], 130, ["Starting"; 2]),
    ];
    for (policy, before, after, end, states) in cases {
        let mut play = Play::admitted(&format!("{GROUPS}{policy}"));
        play.at(1, &["Running", "Running"]);
        play.at(2, before);
        // `at` gives its pods the first attempt.
        (play.record.state, play.record.attempt) = (State::Pending, 0);
        lifecycle::list_items(&mut play.record, &play.validated, |_, _| Default::default());
        let now = Time::default() + Span::seconds(100);
        lifecycle::admit(&mut play.record, &play.validated, now);
        assert_eq!([end - 1, end].map(|at| play.at(at, after)), states);
    }
}

#[test]
fn it_is_completed_although_the_counts_of_its_pods_were_never_stored() {
    let mut play = Play::admitted(GROUPS);
    assert_eq!(play.at(1, &["Running", "Running"]), "Running");
    play.record.items[0].pods = Default::default();
    assert_eq!(
        [10, 40].map(|second| play.at(second, &[])),
        ["Waiting", "Completed"]
    );
}

#[test]
fn one_that_reserves_nothing_is_starting_until_it_has_a_pod() {
    assert_eq!(Play::admitted("").at(9999, &[]), "Starting");
}

#[test]
fn it_is_killed_if_its_pods_do_not_come() {
    let mut play = Play::admitted(&format!(
        "{GROUPS}, policy: {{parameters: {{placeholderTimeoutInSeconds: '20'}}}}"
    ));
    assert_eq!(
        [19, 20].map(|second| play.at(second, &["Running"])),
        ["Starting", "Killed"]
    );
}

#[test]
fn max_retry_pauses_between_its_tries_and_is_rejected_after_the_last() {
    let mut play = Play::new(
        "policy: {policy: MaxRetry, timeout: 10, retrySecond: 5, parameters: {maxRetry: '1'}}",
    );
    let seen = [9, 10, 14, 15, 24, 25].map(|second| (play.at(second, &[]), play.record.state));
    let (waits, pauses) = (
        ("Accepted".to_owned(), State::Pending),
        ("Accepted".to_owned(), State::Requeuing),
    );
    assert_eq!(
        seen[..5],
        [waits.clone(), pauses.clone(), pauses, waits.clone(), waits]
    );
    assert_eq!(
        (seen[5].0.as_str(), play.record.reason),
        ("Rejected", Reason::PendingTimeout)
    );
}

#[test]
fn the_pods_of_a_group_that_is_added_after_admission_are_ungrouped() {
    let (record, object) = (
        &Play::admitted(GROUPS).record,
        &object("taskGroups: [{name: late}]", &Value::Null),
    );
    let (config_maps, trees) = (&Default::default(), &Default::default());
    let edited = YuniKorn
        .translate(&Context {
            object,
            owner: &owner(),
            record,
            attempt: 1,
            config_maps,
            trees,
        })
        .unwrap();
    let validated = validate_items(&YuniKorn, &edited)
        .unwrap()
        .aligned_with(&record.items);
    assert_eq!(
        group_of(&validated, "labels: {ID: team-a, GROUP: late}").as_deref(),
        Some("ungrouped")
    );
}

#[test]
fn one_that_yunikorn_has_begun_is_not_started_again() {
    let record = |status| YuniKorn.record(&object("", &status));
    assert_eq!(
        record(json!({"appID": "team-a", "applicationState": "New"})),
        Ok(None)
    );
    assert!(record(json!({"appstatus": "Completed"})).is_err());
}
