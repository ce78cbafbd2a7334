//! A wrapper of any dialect that a test follows.
//!
//! Its "record" is the engine's status: `status` of a Wrapper, and `status.wrapper` of other kinds.

use super::*;

pub struct Submitted<'a> {
    pub(super) scenario: &'a Scenario,
    pub created: Value,
    pub(super) recording: Recording,
}

fn record(object: &Value) -> &Value {
    object.at(if Kind::of(object) == WRAPPER {
        "status"
    } else {
        "status.wrapper"
    })
}

impl<'a> Submitted<'a> {
    pub(super) fn new(scenario: &'a Scenario, created: Value) -> Self {
        let collection = Kind::of(&created).path(&scenario.namespace);
        let query = format!(
            "{collection}?fieldSelector=metadata.name%3D{}&",
            created.name()
        );
        Self {
            scenario,
            recording: Recording::start(scenario.lab, query, Some(&created)),
            created,
        }
    }

    #[track_caller]
    pub fn get(&self) -> Value {
        self.scenario
            .get(Kind::of(&self.created), self.created.name())
    }

    #[track_caller]
    pub fn record(&self) -> Value {
        record(&self.get()).clone()
    }

    /// Merges this into its spec.
    #[track_caller]
    pub fn set_spec(&self, spec: &str) {
        self.scenario.patch(
            Kind::of(&self.created),
            self.created.name(),
            json!({"spec": yaml(spec)}),
        );
    }

    #[track_caller]
    pub fn delete(&self) {
        self.scenario
            .delete(Kind::of(&self.created), self.created.name());
    }

    /// Waits until its record passes the test.
    #[track_caller]
    pub fn until(&self, test: impl Fn(&Value) -> bool) -> Value {
        record(
            &self
                .scenario
                .until(Kind::of(&self.created), self.created.name(), |object| {
                    test(record(object))
                }),
        )
        .clone()
    }

    /// As `until`, but gives up at once on a wrapper that has ended in another way.
    #[track_caller]
    fn expect(&self, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} to {what}", self.created.name());
        let object = self.scenario.lab.wait(&what, || {
            let object = self.get();
            let ended = matches!(record(&object).text("state"), "Completed" | "Failed");
            if ended || test(&object) {
                Ok(object)
            } else {
                Err(format!("{:#}", object["status"]))
            }
        });
        assert!(
            test(&object),
            "expected {what}, but it has ended: {:#}",
            object["status"]
        );
        record(&object).clone()
    }

    /// Waits for this `status.state`, which for a dialect is its own.
    #[track_caller]
    pub fn reaches(&self, state: &str) -> Value {
        self.expect(&format!("be {state}"), |object| {
            object.text("status.state") == state
        })
    }

    #[track_caller]
    pub fn runs_attempt(&self, attempt: i64) -> Value {
        self.expect(&format!("run attempt {attempt}"), |object| {
            record(object)["state"] == "Running" && record(object).number("attempt") == attempt
        })
    }

    /// Waits until it is Pending for this reason, with these words in its message.
    #[track_caller]
    pub fn waits(&self, reason: &str, words: &[&str]) -> Value {
        self.explains("Pending", reason, words)
    }

    /// Waits until it is Failed for this reason, with these words in its message.
    #[track_caller]
    pub fn fails(&self, reason: &str, words: &[&str]) -> Value {
        self.explains("Failed", reason, words)
    }

    #[track_caller]
    fn explains(&self, state: &str, reason: &str, words: &[&str]) -> Value {
        self.expect(
            &format!("be {state} with {reason} and {words:?}"),
            |object| {
                let record = record(object);
                let has_words = words
                    .iter()
                    .all(|word| record.text("message").contains(word));
                record["state"] == state && record["reason"] == reason && has_words
            },
        )
    }

    /// Asserts that it is in this state even after the controller has caught up.
    #[track_caller]
    pub fn stays(&self, state: &str) -> Value {
        self.scenario.catch_up();
        // The first status of a wrapper that waits is put off.
        let is_described =
            |object: &Value| state.is_empty() || !object.text("status.state").is_empty();
        let object =
            self.scenario
                .until(Kind::of(&self.created), self.created.name(), is_described);
        assert_eq!(object.text("status.state"), state, "{:#}", object["status"]);
        record(&object).clone()
    }

    /// Every record that it has had.
    #[track_caller]
    pub fn records(&self) -> Vec<Value> {
        self.recording
            .changes()
            .iter()
            .map(|change| record(&change.object).clone())
            .collect()
    }

    /// The values that `status.state` has had, without Pending and Starting, which fast work may skip.
    #[track_caller]
    pub fn states(&self) -> Vec<String> {
        let changes = self.recording.changes();
        let mut states: Vec<_> = changes
            .iter()
            .map(|change| change.object.text("status.state").to_owned())
            .collect();
        states.dedup();
        states.retain(|state| !matches!(state.as_str(), "" | "Pending" | "Starting"));
        states
    }
}
