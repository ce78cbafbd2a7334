use muster_api::Span;
use muster_api::testing::seeded;
use muster_workload::testing::raw;
use proptest::prelude::*;

use super::*;

fn at(text: &str) -> Time {
    Time::try_from(format!("2026-{text}:00Z")).unwrap()
}

/// A schedule whose API server is played by hand.
struct Play {
    spec: String,
    template: String,
    status: Status,
    runs: Vec<Run>,
    made: Vec<SmolStr>,
    answer: Answer,
    /// The cache shows no run.
    is_behind: bool,
}

impl Play {
    fn new(spec: &str) -> Self {
        let template = "{type: Python, sparkVersion: 4.0.1, image: spark, mainApplicationFile: 'local:///a.py', \
                        driver: {}, executor: {}}";
        Self {
            spec: spec.into(),
            template: template.into(),
            status: Status::default(),
            runs: Vec::new(),
            made: Vec::new(),
            answer: Answer::None,
            is_behind: false,
        }
    }

    /// With `crash`, the status is not stored.
    fn step(&mut self, now: Time, crash: bool) {
        let object = raw(&format!(
            "{{metadata: {{name: nightly}}, spec: {{template: {}, {}}}, status: {}}}",
            self.template,
            self.spec,
            json!(self.status)
        ));
        let cached = if self.is_behind {
            Vec::new()
        } else {
            self.runs.clone()
        };
        let plan = plan(&object, cached, &self.answer, &Clock::at(now));
        if let Some(name) = plan
            .read
            .filter(|name| self.runs.iter().all(|run| run.name != *name))
        {
            self.answer = Answer::Absent(name);
        }
        self.runs
            .retain(|run| plan.delete.iter().all(|deleted| deleted.name != run.name));
        if let Some((name, _)) = plan.create {
            self.made.push(name.clone());
            self.runs.push(Run {
                uid: name.clone(),
                name,
                created: now,
                state: State::Running,
            });
        }
        self.status = plan
            .status
            .filter(|_| !crash)
            .unwrap_or(self.status.clone());
    }

    /// Returns how many runs have been made, and how many exist.
    fn settle(&mut self, now: &str) -> (usize, usize) {
        (0..4).for_each(|_| self.step(at(now), false));
        (self.made.len(), self.runs.len())
    }

    fn end_all(&mut self, state: State) {
        self.runs
            .iter_mut()
            .filter(|run| !run.state.is_final())
            .for_each(|run| run.state = state);
    }
}

#[test]
fn times_are_those_of_the_zone_across_a_change_of_the_clocks() {
    let next = |schedule, zone, now| {
        Timetable::new(schedule, zone).and_then(|timetable| timetable.after(at(now)))
    };
    assert_eq!(
        next("0 9 * * *", "Europe/Paris", "03-28T00:00").unwrap(),
        at("03-28T08:00")
    );
    assert_eq!(
        next("0 9 * * *", "Europe/Paris", "03-28T08:00").unwrap(),
        at("03-29T07:00")
    );
    assert_eq!(
        next("CRON_TZ=Asia/Tokyo @daily", "Europe/Paris", "01-01T00:00").unwrap(),
        at("01-01T15:00")
    );
    assert_eq!(
        next("0/20 * ? * *", "", "01-01T00:21").unwrap(),
        at("01-01T00:40")
    );
    assert_eq!(
        next("@every 1h30m", "", "01-01T00:00").unwrap(),
        at("01-01T01:30")
    );
    for (schedule, zone, field) in [
        ("* * *", "", "schedule"),
        ("0 0 30 2 *", "", "schedule"),
        ("@daily", "Mars/Olympus", "timeZone"),
    ] {
        assert!(
            next(schedule, zone, "01-01T00:00")
                .unwrap_err()
                .to_string()
                .starts_with(&format!("spec.{field}: "))
        );
    }
}

#[test]
fn a_run_is_not_replaced_by_one_that_cannot_start() {
    let mut play = Play::new("schedule: '@hourly', concurrencyPolicy: Replace");
    assert_eq!(
        [play.settle("01-01T00:30"), play.settle("01-01T01:00")],
        [(0, 0), (1, 1)]
    );
    let valid = play.template.clone();
    play.template = valid.replace("driver: {}", "driver: {memory: 1.5g}");
    assert_eq!(play.settle("01-01T02:00"), (1, 1));
    assert!(
        play.status.reason.contains("spec.driver.memory"),
        "{}",
        play.status.reason
    );
    play.template = valid;
    assert_eq!(play.settle("01-01T02:10"), (2, 1));
}

#[test]
fn each_concurrency_policy_does_as_it_says() {
    for (policy, second) in [
        ("''", (2, 2)),
        ("Allow", (2, 2)),
        ("Forbid", (1, 1)),
        ("Replace", (2, 1)),
    ] {
        let mut play = Play::new(&format!("schedule: '@hourly', concurrencyPolicy: {policy}"));
        assert_eq!(
            [
                play.settle("01-01T00:30"),
                play.settle("01-01T01:00"),
                play.settle("01-01T02:00")
            ],
            [(0, 0), (1, 1), second],
            "{policy}"
        );
        play.end_all(State::Completed);
        assert_eq!(play.settle("01-01T02:10").0, 2, "{policy}");
    }
}

#[test]
fn a_run_that_the_cache_lacks_holds_up_the_next_until_it_is_known_to_be_gone() {
    for policy in ["Forbid", "Replace"] {
        let mut play = Play::new(&format!("schedule: '@hourly', concurrencyPolicy: {policy}"));
        assert_eq!(
            [play.settle("01-01T00:30"), play.settle("01-01T01:00")],
            [(0, 0), (1, 1)]
        );
        play.is_behind = true;
        assert_eq!(play.settle("01-01T02:00"), (1, 1), "{policy}");
        (play.runs, play.is_behind) = (Vec::new(), false);
        assert_eq!(play.settle("01-01T02:10"), (2, 1), "{policy}");
    }
}

#[test]
fn missed_times_become_one_run_and_history_is_limited() {
    let mut play =
        Play::new("schedule: '@hourly', successfulRunHistoryLimit: 2, failedRunHistoryLimit: 0");
    play.settle("01-01T00:30");
    for (day, state) in [
        (2, State::Completed),
        (3, State::Completed),
        (4, State::Failed),
        (5, State::Completed),
    ] {
        play.settle(&format!("01-0{day}T00:30"));
        play.end_all(state);
    }
    assert_eq!(play.settle("01-05T00:40"), (4, 2));
    assert_eq!(
        play.status.past_successful_run_names,
        [play.made[3].as_str(), play.made[1].as_str()]
    );
}

#[test]
fn an_edit_moves_the_next_run_and_a_mended_schedule_goes_on() {
    let mut play = Play::new("schedule: '@yearly'");
    play.settle("01-01T00:30");
    play.spec = "schedule: never".into();
    play.settle("01-01T00:31");
    assert_eq!(
        (play.status.schedule_state.as_str(), play.status.next_run),
        ("FailedValidation", None)
    );
    play.spec = "schedule: '@hourly', suspend: true".into();
    assert_eq!(
        [play.settle("01-01T00:32"), play.settle("01-01T05:00")],
        [(0, 0); 2]
    );
    play.spec = "schedule: '@hourly'".into();
    assert_eq!(
        (
            play.settle("01-01T05:01"),
            play.status.schedule_state.as_str()
        ),
        ((1, 1), "Scheduled")
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn every_run_has_a_name_that_an_application_may_have(name in "[a-z0-9]([a-z0-9.-]{0,80}[a-z0-9])?") {
        let run = run_name(&name, at("01-01T00:00"));
        prop_assert!(run.len() <= 63 && run.starts_with(|c: char| c.is_ascii_lowercase()) && !run.contains('.'), "{run}");
    }

    #[test]
    fn no_run_is_made_twice_whichever_status_is_lost(steps in prop::collection::vec((0..90i64, any::<bool>(), any::<bool>()), 1..40)) {
        let (mut play, mut now) = (Play::new("schedule: '* * * * *', successfulRunHistoryLimit: 0"), at("01-01T00:00"));
        for (seconds, crash, ends) in steps {
            now = now + Span::seconds(seconds);
            play.step(now, crash);
            if ends {
                play.end_all(State::Completed);
            }
        }
        prop_assert!(play.made.is_sorted_by(|a, b| a < b), "{:?}", play.made);
    }
}

#[test]
fn the_run_that_was_due_while_the_operators_changed_is_made_once() {
    let left = |created: &str| {
        let mut play = Play::new("schedule: '@daily'");
        play.status.next_run = Some(at("01-02T00:00"));
        play.runs.push(Run {
            name: "theirs".into(),
            uid: "theirs".into(),
            created: at(created),
            state: State::Running,
        });
        (play.settle("01-02T00:10"), play.status.next_run)
    };
    assert_eq!(left("01-01T00:00"), ((1, 2), Some(at("01-03T00:00"))));
    assert_eq!(left("01-02T00:00"), ((0, 1), Some(at("01-03T00:00"))));
}
