//! Whether a controller runs, by its Lease and its Deployment. Without one, every status stays as it was last written.
//!
//! A controller with `--no-leader-election` holds no Lease, so the lack of a Lease proves nothing.

use std::collections::BTreeMap;

use muster_api::{Span, Time};
use muster_workload::view::Raw;
use serde_json::Value;
use smol_str::SmolStr;

use super::text::age;
use crate::app::api_error::ApiError;

/// By how much this machine's clock may be ahead of the leader's.
const CLOCK_SLACK: Span = Span::seconds(20);

/// A Deployment of Muster's controller.
pub struct ControllerDeployment {
    pub namespace: String,
    pub name: String,
    pub account: String,
    pub replicas: u64,
    pub ready: u64,
    pub lease_namespace: Option<String>,
    pub elects: bool,
    /// Why this version cannot read its flags.
    pub unread_flags: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ControllerStatus {
    Runs,
    Absent(Absence),
    /// The text says why that cannot be determined.
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Absence {
    pub since: Option<Time>,
    pub evidence: String,
    /// A status from after this time was written by a controller that the evidence does not cover.
    refuted_after: Time,
}

impl Absence {
    pub fn headline(&self, now: Time) -> String {
        match self.since {
            Some(since) => format!(
                "No controller has run since {} ({} ago)",
                since.whole_seconds(),
                age(now - since)
            ),
            None => "No controller runs".into(),
        }
    }
}

impl ControllerStatus {
    /// Withdraws `Absent` if a status was written since. `changes` are the times at which wrappers entered their
    /// states.
    pub fn given(self, mut changes: impl Iterator<Item = Time>) -> Self {
        match self {
            Self::Absent(absence) if changes.any(|at| at > absence.refuted_after) => {
                Self::Unknown("statuses have been written by one that holds no Lease".into())
            }
            other => other,
        }
    }
}

struct Lease {
    renewed: Time,
    duration: Span,
    is_held: bool,
    /// The latest time, by this machine's clock, at which that renewal can have been made.
    heard: Time,
}

/// Remembers earlier reads, so that a Lease is timed by this machine's clock and not by the leader's.
#[derive(Default)]
pub struct ControllerObserver {
    leases: BTreeMap<SmolStr, Lease>,
    unready_since: Option<Time>,
}

impl ControllerObserver {
    fn read(&self, object: &Raw, now: Time) -> Option<(SmolStr, Lease)> {
        let spec = object.read::<Value>().ok()?["spec"].take();
        let renewed = Time::try_from(spec["renewTime"].as_str()?.to_owned()).ok()?;
        let heard = match self.leases.get(&object.meta.namespace) {
            Some(before) if before.renewed == renewed => before.heard,
            Some(_) => now,
            None => now.min(renewed + CLOCK_SLACK),
        };
        let duration = Span::seconds(spec["leaseDurationSeconds"].as_i64()?);
        let is_held = spec["holderIdentity"]
            .as_str()
            .is_some_and(|holder| !holder.is_empty());
        Some((
            object.meta.namespace.clone(),
            Lease {
                renewed,
                duration,
                is_held,
                heard,
            },
        ))
    }

    /// `leases` are those with the controller's name, or why they cannot be read.
    pub fn look(
        &mut self,
        leases: Result<&[Raw], &ApiError>,
        deployments: &[ControllerDeployment],
        now: Time,
    ) -> ControllerStatus {
        self.leases = leases
            .unwrap_or_default()
            .iter()
            .filter_map(|lease| self.read(lease, now))
            .collect();
        let ready = || deployments.iter().filter(|one| one.ready > 0);
        let unready = deployments.first().filter(|_| ready().next().is_none());
        self.unready_since = unready.map(|_| self.unready_since.unwrap_or(now));
        let is_led = self
            .leases
            .values()
            .any(|lease| lease.is_held && now <= lease.heard + lease.duration);
        if is_led || ready().any(|one| !one.elects) {
            return ControllerStatus::Runs;
        }
        let is_lease_used = deployments.is_empty() || deployments.iter().any(|one| one.elects);
        let last = self
            .leases
            .iter()
            .max_by_key(|(_, lease)| lease.renewed)
            .filter(|_| is_lease_used);
        if let Some((namespace, lease)) = last {
            let end = if lease.is_held {
                "has not been renewed"
            } else {
                "was given up"
            };
            return ControllerStatus::Absent(Absence {
                since: Some(lease.renewed),
                evidence: format!("its Lease in namespace {namespace} {end}"),
                refuted_after: lease.renewed + lease.duration,
            });
        }
        match (unready.zip(self.unready_since), leases) {
            (
                Some((
                    ControllerDeployment {
                        namespace, name, ..
                    },
                    noticed,
                )),
                _,
            ) => ControllerStatus::Absent(Absence {
                since: None,
                evidence: format!("its Deployment {namespace}/{name} has no ready replica"),
                refuted_after: noticed,
            }),
            _ if ready().next().is_some() => ControllerStatus::Runs,
            (_, Ok(_)) => {
                ControllerStatus::Unknown("there is no Lease, as with --no-leader-election".into())
            }
            (_, Err(cause)) => {
                ControllerStatus::Unknown(format!("its Lease cannot be read: {cause}"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use muster_workload::testing::raw;

    use super::*;

    fn at(seconds: i64) -> Time {
        Time::default() + Span::seconds(seconds)
    }

    fn lease(holder: &str, renewed: i64) -> [Raw; 1] {
        let spec = format!(
            "{{holderIdentity: '{holder}', leaseDurationSeconds: 12, renewTime: '{}'}}",
            at(renewed)
        );
        [raw(&format!(
            "{{metadata: {{name: muster, namespace: system}}, spec: {spec}}}"
        ))]
    }

    fn deployment(ready: u64, elects: bool) -> [ControllerDeployment; 1] {
        let (namespace, name, account) = ("system".into(), "muster".into(), "muster".into());
        [ControllerDeployment {
            namespace,
            name,
            account,
            replicas: 1,
            ready,
            lease_namespace: None,
            elects,
            unread_flags: None,
        }]
    }

    fn words(controller_status: ControllerStatus) -> String {
        match controller_status {
            ControllerStatus::Runs => "runs".into(),
            ControllerStatus::Absent(absence) => {
                format!("{}: {}", absence.headline(at(200)), absence.evidence)
            }
            ControllerStatus::Unknown(_) => "unknown".into(),
        }
    }

    fn forbidden() -> ApiError {
        ApiError {
            code: Some(403),
            message: "forbidden".into(),
        }
    }

    fn first_look(
        leases: Result<&[Raw], &ApiError>,
        deployments: &[ControllerDeployment],
    ) -> ControllerStatus {
        ControllerObserver::default().look(leases, deployments, at(200))
    }

    #[test]
    fn a_lease_that_has_lapsed_or_was_given_up_tells_since_when_no_controller_runs() {
        assert_eq!(words(first_look(Ok(&lease("a", 198)), &[])), "runs");
        assert_eq!(
            words(first_look(Ok(&lease("a", 100)), &deployment(1, true))),
            "No controller has run since 1970-01-01T00:01:40Z (100s ago): \
             its Lease in namespace system has not been renewed"
        );
        assert!(words(first_look(Ok(&lease("", 198)), &[])).ends_with("was given up"));
    }

    #[test]
    fn a_lease_that_has_been_seen_is_timed_by_this_machines_clock() {
        for skew in [-500, 0, 500] {
            let mut observer = ControllerObserver::default();
            let mut look =
                |renewed: i64, now| observer.look(Ok(&lease("a", renewed + skew)), &[], at(now));
            look(1000, 1000);
            assert_eq!(
                [look(1002, 1003), look(1002, 1015)],
                [ControllerStatus::Runs, ControllerStatus::Runs],
                "{skew}"
            );
            assert!(
                matches!(look(1002, 1016), ControllerStatus::Absent(_)),
                "{skew}"
            );
        }
    }

    #[test]
    fn no_controller_is_said_to_be_absent_without_evidence() {
        assert_eq!(words(first_look(Ok(&[]), &[])), "unknown");
        assert_eq!(words(first_look(Err(&forbidden()), &[])), "unknown");
        assert_eq!(
            words(first_look(Err(&forbidden()), &deployment(1, true))),
            "runs"
        );
        assert_eq!(
            words(first_look(Ok(&lease("old", 1)), &deployment(1, false))),
            "runs"
        );
        assert_eq!(
            words(first_look(Ok(&lease("outside", 199)), &deployment(0, true))),
            "runs"
        );
        assert_eq!(
            words(first_look(Ok(&lease("old", 1)), &deployment(0, false))),
            "No controller runs: its Deployment system/muster has no ready replica"
        );
    }

    #[test]
    fn a_status_from_after_the_lease_ended_shows_a_controller_without_one() {
        let lapsed = first_look(Ok(&lease("old", 100)), &[]);
        assert_eq!(lapsed.clone().given([at(50), at(105)].into_iter()), lapsed);
        assert_eq!(
            words(lapsed.given([at(50), at(150)].into_iter())),
            "unknown"
        );
    }
}
