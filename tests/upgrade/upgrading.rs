//! An upgrade leaves running work alone, loses no status, and lets all work go on to its end.

use std::collections::BTreeSet;

use crate::harness::*;
use crate::{DEFAULT, FULL, MCAD_1, MCAD_2, Setup, TEAM, WORK, end_pods, fixtures, record};

/// Fields of a status whose value today's Muster may word differently, or that follow the clock or other work.
const MAY_DIFFER: [&str; 6] = [
    "message",
    "fairShare",
    "recentUsage",
    "lastUpdate",
    "lastupdate",
    "lastUpdateTime",
];

/// What queues and quota trees say of their work.
#[derive(Clone, Copy, PartialEq)]
enum Sums {
    AreTheSame,
    HaveMovedOn,
}

struct Upgraded {
    scenarios: [Scenario; 2],
    /// As the release left them.
    stored: Vec<Value>,
}

fn state(object: &Value) -> &str {
    record(object).text("state")
}

fn is_active(object: &Value) -> bool {
    matches!(
        state(object),
        "Starting" | "Running" | "RunningHoldCompletion"
    )
}

/// Each field of `old` that `new` lacks or has another value for.
fn losses(path: &str, old: &Value, new: &Value) -> Vec<String> {
    match (old, new) {
        (Value::Object(fields), Value::Object(_)) => {
            let compared = fields
                .iter()
                .filter(|(key, _)| !MAY_DIFFER.contains(&key.as_str()) || new[key].is_null());
            compared
                .flat_map(|(key, old)| losses(&format!("{path}.{key}"), old, &new[key]))
                .collect()
        }
        (Value::Array(entries), Value::Array(_)) => {
            let compared = entries.iter().enumerate();
            compared
                .flat_map(|(index, old)| losses(&format!("{path}.{index}"), old, &new[index]))
                .collect()
        }
        _ if old == new => Vec::new(),
        _ => vec![format!("{path} was {old}, and is {new}")],
    }
}

impl Upgraded {
    fn scenario(&self, object: &Value) -> &Scenario {
        &self.scenarios[usize::from(object.text("metadata.namespace") == TEAM)]
    }

    fn select(&self, test: impl Fn(&Value) -> bool) -> Vec<&Value> {
        self.stored.iter().filter(|object| test(object)).collect()
    }

    /// The wrappers whose pause ends during the test. The other pauses last an hour.
    fn soon_retried(&self) -> Vec<&Value> {
        let saved = self.select(|object| object.name() == fixtures::SAVED)[0]
            .time("metadata.creationTimestamp");
        self.select(|it| {
            state(it) == "Requeuing"
                && record(it).time("retryAt").duration_since(saved).as_mins() < 1
        })
    }

    fn has_live_pods(&self, wrapper: &Value) -> bool {
        !self
            .select(|pod| Kind::of(pod) == POD && is_live(pod) && wrapper_of(pod) == wrapper.uid())
            .is_empty()
    }

    /// Every object is still there with its UID, and nothing has been made for its wrapper. Of the pods and Muster's
    /// own kinds, the status has lost nothing. `moved_on` are the wrappers that the test has let go on.
    #[track_caller]
    fn assert_unchanged(&self, moved_on: &[&Value], sums: Sums) {
        // Sums and reasons for waiting are written late.
        self.scenarios[0]
            .lab
            .wait("all to be as the release left it", || {
                let changes = self.changes(moved_on, sums);
                if changes.is_empty() {
                    Ok(())
                } else {
                    Err(changes.join("\n"))
                }
            });
    }

    fn changes(&self, moved_on: &[&Value], sums: Sums) -> Vec<String> {
        let moved_on = BTreeSet::from_iter(moved_on.iter().map(|wrapper| wrapper.uid()));
        let has_moved_on = |object: &Value| {
            moved_on.contains(object.uid()) || moved_on.contains(wrapper_of(object))
        };
        let mut changes = Vec::new();
        for old in self.select(|object| !has_moved_on(object)) {
            let (kind, name) = (
                Kind::of(old),
                format!("{} {}", old.text("kind"), old.name()),
            );
            let new = self
                .scenario(old)
                .find(kind, old.name())
                .unwrap_or_default();
            // A pod that waited for an Application has got its wrapper's label only at the admission.
            if has_moved_on(&new) {
                continue;
            }
            if new.uid() != old.uid()
                || new.at("metadata.deletionTimestamp") != old.at("metadata.deletionTimestamp")
            {
                changes.push(format!("{name} was deleted"));
                continue;
            }
            let is_sum = kind == QUEUE || QUOTA_SUBTREES.contains(&kind);
            let paths: &[&str] = match kind {
                POD => &["spec", "status.phase"],
                _ if is_sum && sums == Sums::HaveMovedOn => &[],
                _ if is_sum || kind == SPARK_SCHEDULE || record(old).is_object() => {
                    &["spec", "status"]
                }
                _ => &["spec", "data"],
            };
            changes.extend(
                paths.iter().flat_map(|path| {
                    losses(&format!("{name}: {path}"), old.at(path), new.at(path))
                }),
            );
        }
        for pod in self
            .scenarios
            .iter()
            .flat_map(|t| t.list(POD))
            .filter(|pod| !has_moved_on(pod))
        {
            if self.select(|old| old.uid() == pod.uid()).is_empty() {
                changes.push(format!("Pod {} is new", pod.name()));
            }
        }
        changes
    }

    /// Makes their pods succeed as they come, until each wrapper is Completed after so many further attempts.
    #[track_caller]
    fn run_to_the_end(&self, wrappers: &[&Value], further_attempts: i64) {
        let mut open = wrappers.to_vec();
        self.scenarios[0].lab.wait("the work to end", || {
            let pods = Vec::from_iter(self.scenarios.iter().flat_map(|t| t.list(POD)));
            let mut seen = String::new();
            open.retain(|old| {
                let (t, attempt) = (
                    self.scenario(old),
                    record(old).number("attempt") + further_attempts,
                );
                let new = t.get(Kind::of(old), old.name());
                assert!(
                    state(&new) != "Failed" && record(&new).number("attempt") <= attempt,
                    "{new:#}"
                );
                if state(&new) == "Completed" {
                    assert_eq!(record(&new).number("attempt"), attempt, "{new:#}");
                    assert_eq!(
                        losses(
                            "history",
                            &json!(record(old).list("history")),
                            &json!(record(&new).list("history"))
                        ),
                        [""; 0]
                    );
                    return false;
                }
                end_pods(t, &pods, old, 0);
                seen += &format!(
                    "\n{} is {}: {}",
                    old.name(),
                    state(&new),
                    record(&new).text("message")
                );
                true
            });
            if open.is_empty() { Ok(()) } else { Err(seen) }
        });
    }
}

fn wrapper_of(object: &Value) -> &str {
    object.label("muster.dev/wrapper-uid")
}

fn upgrade(setup: &Setup, stored: Vec<Value>) {
    let cluster = Cluster::restored(&stored);
    setup.install(env!("CARGO_BIN_EXE_muster"), &cluster, &["--no-policy"]);
    let lab: &Lab = Box::leak(Box::new(Lab::requiring_policy(
        cluster,
        setup.controller_flags,
    )));
    let upgraded = Upgraded {
        scenarios: [WORK, TEAM].map(|name| lab.named(name)),
        stored,
    };
    let (t, retried) = (&upgraded.scenarios[0], upgraded.soon_retried());
    let [waiting, suspended] =
        ["Pending", "Suspended"].map(|name| upgraded.select(|object| state(object) == name));
    let running = upgraded.select(|object| is_active(object) && upgraded.has_live_pods(object));
    assert!(
        running.len() >= 3 && !waiting.is_empty(),
        "the fixture lacks work"
    );

    // Without the policy nothing new starts, and what has begun goes on.
    let refused = t.follow(t.create(wrapper("new", [config_map("new")])));
    refused.waits("PolicyMissing", &[]);
    upgraded.run_to_the_end(&retried, 1);
    upgraded.assert_unchanged(&[&retried[..], &waiting].concat(), Sums::AreTheSame);
    let (early, late): (Vec<_>, Vec<_>) = running.iter().partition(|object| {
        matches!(record(object).text("queue"), "root.parent" | "root.default")
            || object.name().ends_with("-starting")
    });
    upgraded.run_to_the_end(&early, 0);

    lab.cluster.apply_policy();
    refused.reaches("Running");
    // What waited does so for its old reason: what ran before still fills its queue.
    let ended = [retried, early].concat();
    upgraded.assert_unchanged(&ended, Sums::HaveMovedOn);
    t.patch(QUEUE, FULL, yaml("spec: {max: {pods: 100}}"));
    for wrapper in &suspended {
        t.patch(
            Kind::of(wrapper),
            wrapper.name(),
            yaml("spec: {suspend: false}"),
        );
    }
    let started = [waiting, suspended].concat();
    upgraded.run_to_the_end(&started, 1);
    upgraded.assert_unchanged(&[ended, started].concat(), Sums::HaveMovedOn);

    upgraded.run_to_the_end(&late, 0);
    t.until(QUEUE, FULL, |queue| {
        amounts(queue.at("status.usage")).is_empty()
    });
    t.until_pods(0, is_live);
}

fn upgrade_each_release(setup: &Setup) {
    let files = fixtures::files(setup);
    assert!(!files.is_empty());
    files
        .iter()
        .for_each(|file| upgrade(setup, fixtures::load(file)));
}

#[test]
fn work_of_every_kind_and_state_goes_on_after_an_upgrade() {
    upgrade_each_release(&DEFAULT);
}

#[test]
fn v1beta1_app_wrappers_go_on_as_mcad_1() {
    upgrade_each_release(&MCAD_1);
}

#[test]
fn v1beta1_app_wrappers_go_on_as_mcad_2() {
    upgrade_each_release(&MCAD_2);
}
