//! Plain work that a test follows: a labelled object of the user's own, and the Wrapper that Muster makes for it.

use super::*;

pub struct Plain<'a> {
    scenario: &'a Scenario,
    pub created: Value,
}

/// A pod, or a pod template, with Muster's gate.
pub fn gated(template: Value) -> Value {
    template.with("spec.schedulingGates", "[name: muster.dev/admission]")
}

pub fn suspended(object: Value) -> Value {
    object.set("spec.suspend", true)
}

/// A gated pod of a gang of this size.
pub fn gang_pod(gang: &str, index: u32, size: &str, template: Value) -> Value {
    pod(&format!("{gang}-{index}"), gated(template))
        .set("metadata.labels", json!({"muster.dev/group": gang}))
        .set(
            "metadata.annotations",
            json!({"muster.dev/group-size": size}),
        )
}

impl Scenario {
    /// Creates an object with the label of this scenario's queue. It is deleted when the result is dropped.
    #[track_caller]
    pub fn queue_plain(&self, object: Value) -> Plain<'_> {
        self.follow_plain(self.create(self.queued(object)))
    }

    pub fn follow_plain(&self, created: Value) -> Plain<'_> {
        Plain {
            scenario: self,
            created,
        }
    }

    /// Waits until the plain work of this name has a Wrapper.
    #[track_caller]
    pub fn wrapper_of(&self, name: &str) -> Submitted<'_> {
        self.follow(self.lab.wait(&format!("the Wrapper of {name}"), || {
            let mut all = self.list(WRAPPER).into_iter();
            all.find(|wrapper| wrapper.label("muster.dev/object") == name)
                .ok_or("there is none".into())
        }))
    }
}

impl<'a> Plain<'a> {
    #[track_caller]
    pub fn get(&self) -> Value {
        self.scenario
            .get(Kind::of(&self.created), self.created.name())
    }

    #[track_caller]
    pub fn patch(&self, patch: &str) -> Value {
        self.scenario
            .patch(Kind::of(&self.created), self.created.name(), yaml(patch))
    }

    #[track_caller]
    pub fn until(&self, test: impl Fn(&Value) -> bool) -> Value {
        self.scenario
            .until(Kind::of(&self.created), self.created.name(), test)
    }

    #[track_caller]
    pub fn wrapper(&self) -> Submitted<'a> {
        let gang = self.created.label("muster.dev/group");
        self.scenario.wrapper_of(if gang.is_empty() {
            self.created.name()
        } else {
            gang
        })
    }

    /// Waits until the object's own condition has this status and reason, and these words in its message.
    #[track_caller]
    pub fn says(&self, status: &str, reason: &str, words: &[&str]) {
        self.until(|object| {
            object.list("status.conditions").iter().any(|condition| {
                condition["type"] == "muster.dev/Admitted"
                    && (condition.text("status"), condition.text("reason")) == (status, reason)
                    && words
                        .iter()
                        .all(|word| condition.text("message").contains(word))
            })
        });
    }
}

impl Drop for Plain<'_> {
    /// Deleting only the Wrapper, as the scenario does, would get the object another.
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let path = self
                .scenario
                .path(Kind::of(&self.created), self.created.name());
            let options = json!({"propagationPolicy": "Background"});
            let _ = self.scenario.api().text("DELETE", &path, &options);
        }
    }
}
