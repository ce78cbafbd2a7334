//! Leader election on a Lease. It is replaced by resourceVersion and timed on each replica's own monotonic clock, so
//! no two clocks need to agree.
//!
//! A term counts from before the request that began it was sent, and a standby waits from after it saw that request's
//! result. So the leader stops `LEASE_DURATION - RENEW_DEADLINE` before anyone else can start.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use muster_engine::{Handover, unknown_handover};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};

use super::heartbeat::{Heartbeat, Stalled};
use crate::app::api_error::{ApiError, explain};

pub const NAME: &str = "muster";
const HANDOVER: &str = "muster.dev/handover";
const LEASE_DURATION: Duration = Duration::from_secs(12);
pub const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RENEW_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_PERIOD: Duration = Duration::from_millis(400);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);

/// Why a replica must exit. Transient errors are retried for as long as that is safe, so each of these is final.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LeaseError {
    #[error("leader election: {0}")]
    Refused(ApiError),
    #[error("lost the lease: another replica holds it")]
    Taken,
    #[error("lost the lease: {0}")]
    RenewalFailed(ApiError),
    #[error("lost the lease: the API server did not answer")]
    RenewalTimedOut,
    #[error("lost the lease: it was not renewed in time")]
    Expired,
    #[error(transparent)]
    Stalled(#[from] Stalled),
}

#[derive(Clone, Debug, Default)]
pub enum LeaderState {
    #[default]
    Standby,
    Leader {
        until: Instant,
        handover: Handover,
    },
    /// This replica has released the lease, or cannot go on for this reason.
    Ended(Result<(), LeaseError>),
}

/// What the readiness probe needs to know of the election.
#[derive(Clone, Copy)]
pub struct Contact {
    /// When the API server last answered about the Lease.
    pub at: Instant,
    /// This replica has had its caches filled, and has found that another leads.
    pub has_stood_by: bool,
}

impl Contact {
    pub fn first() -> Self {
        Self {
            at: Instant::now(),
            has_stood_by: false,
        }
    }
}

pub struct LeaderElector {
    api: Api<Lease>,
    identity: String,
    heartbeat: watch::Receiver<Heartbeat>,
    leader_state: watch::Sender<LeaderState>,
    /// The Lease as last seen, and since when it has been so.
    seen: Option<(Lease, Instant)>,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}

/// Whether the replica's credentials, rights or namespace are wrong. Every other error is retried.
fn is_permanent(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 401 | 403 | 404))
}

impl LeaderElector {
    pub fn new(
        client: Client,
        namespace: &str,
        heartbeat: watch::Receiver<Heartbeat>,
        leader_state: watch::Sender<LeaderState>,
    ) -> Self {
        let identity = format!(
            "{}_{:08x}",
            gethostname::gethostname().display(),
            fastrand::u32(..)
        );
        Self {
            api: Api::namespaced(client, namespace),
            identity,
            heartbeat,
            leader_state,
            seen: None,
        }
    }

    async fn observe(&mut self) -> kube::Result<()> {
        let found = self.api.get_opt(NAME).await?;
        let before = self.seen.as_ref().map(|(lease, _)| lease);
        if let Some(other) = found
            .as_ref()
            .and_then(holder)
            .filter(|other| before.and_then(holder) != Some(other))
        {
            info!("standing by: {other} leads");
        }
        // The holder of a deleted Lease may not have noticed yet, so the rest of its term must still be waited out.
        let remembered = before.map(|lease| Lease {
            metadata: ObjectMeta::default(),
            ..lease.clone()
        });
        if let Some(lease) = found.or(remembered).filter(|lease| Some(lease) != before) {
            self.seen = Some((lease, Instant::now()));
        }
        Ok(())
    }

    fn is_ours(&self) -> bool {
        self.seen
            .as_ref()
            .is_some_and(|(lease, _)| holder(lease) == Some(&self.identity))
    }

    fn is_free(&self) -> bool {
        self.is_ours()
            || self
                .seen
                .as_ref()
                .is_none_or(|(lease, at)| holder(lease).is_none() || at.elapsed() > LEASE_DURATION)
    }

    /// Takes, renews or releases the Lease, on condition that it is still the version that was last seen.
    async fn write(&mut self, hold: bool, handover: &Handover) -> kube::Result<()> {
        let mut lease = self
            .seen
            .as_ref()
            .map(|(lease, _)| lease.clone())
            .unwrap_or_default();
        let (now, old) = (
            Some(MicroTime(jiff::Timestamp::now())),
            lease.spec.take().unwrap_or_default(),
        );
        lease.metadata.name = Some(NAME.into());
        lease
            .annotations_mut()
            .insert(HANDOVER.into(), serde_json::json!(handover).to_string());
        lease.spec = Some(LeaseSpec {
            holder_identity: hold.then(|| self.identity.clone()),
            lease_duration_seconds: LEASE_DURATION.as_secs().try_into().ok(),
            acquire_time: if self.is_ours() {
                old.acquire_time
            } else {
                now.clone()
            },
            renew_time: now,
            lease_transitions: Some(
                old.lease_transitions
                    .map_or(0, |count| count + i32::from(!self.is_ours())),
            ),
            ..LeaseSpec::default()
        });
        let stored = match lease.metadata.resource_version {
            Some(_) => {
                self.api
                    .replace(NAME, &PostParams::default(), &lease)
                    .await?
            }
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        self.seen = Some((stored, Instant::now()));
        Ok(())
    }

    /// Tries once to take the Lease. A replica whose caches are not filled does not, since it could not act yet.
    async fn try_acquire(&mut self) -> kube::Result<Option<Handover>> {
        self.observe().await?;
        if !self.is_free() || !self.heartbeat.borrow().is_ready() {
            return Ok(None);
        }
        let annotation = self
            .seen
            .as_ref()
            .and_then(|(lease, _)| lease.annotations().get(HANDOVER));
        let handover = match self.seen.as_ref().and_then(|(lease, _)| holder(lease)) {
            Some(other) if other != self.identity => unknown_handover(),
            _ => annotation
                .and_then(|annotation| serde_json::from_str(annotation).ok())
                .unwrap_or_default(),
        };
        match self.write(true, &handover).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(None),
            result => result.map(|()| Some(handover)),
        }
    }

    /// Waits until this replica leads, and returns the end of its term. `None` if the controller stops first.
    async fn acquire(
        &mut self,
        contact: &watch::Sender<Contact>,
    ) -> Result<Option<Instant>, LeaseError> {
        let mut is_failing = false;
        while !self.heartbeat.borrow_and_update().has_stopped {
            let until = Instant::now() + RENEW_DEADLINE;
            match timeout(REQUEST_TIMEOUT, self.try_acquire()).await {
                Ok(Ok(won)) => {
                    is_failing = false;
                    let stands_by = self.heartbeat.borrow().is_ready() && !self.is_free();
                    contact.send_modify(|contact| {
                        contact.at = Instant::now();
                        contact.has_stood_by |= stands_by;
                    });
                    if let Some(handover) = won {
                        info!("leading, as {}", self.identity);
                        self.leader_state
                            .send_replace(LeaderState::Leader { until, handover });
                        return Ok(Some(until));
                    }
                }
                Ok(Err(error)) if is_permanent(&error) => {
                    return Err(LeaseError::Refused(ApiError::of(&error)));
                }
                _ if std::mem::replace(&mut is_failing, true) => {}
                Ok(Err(error)) => warn!("cannot read the lease: {}", explain(&error)),
                Err(_) => warn!("cannot read the lease: no answer within {REQUEST_TIMEOUT:?}"),
            }
            let was_ready = self.heartbeat.borrow().is_ready();
            _ = timeout(
                RETRY_PERIOD,
                self.heartbeat.wait_for(|heartbeat| {
                    heartbeat.has_stopped || heartbeat.is_ready() != was_ready
                }),
            )
            .await;
        }
        Ok(None)
    }

    /// Returns whether the Lease was still this replica's.
    async fn renew(&mut self, hold: bool) -> kube::Result<bool> {
        let handover = self.heartbeat.borrow().handover.clone();
        match self.write(hold, &handover).await {
            // Someone has edited or deleted it, or the reply to the last renewal was lost.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {
                self.observe().await?
            }
            result => return result.map(|()| true),
        }
        if self.is_ours() {
            self.write(hold, &handover).await.map(|()| true)
        } else {
            Ok(false)
        }
    }

    async fn hold(
        &mut self,
        mut until: Instant,
        contact: &watch::Sender<Contact>,
    ) -> Result<(), LeaseError> {
        loop {
            let hold = timeout(
                RENEW_INTERVAL,
                self.heartbeat.wait_for(|heartbeat| heartbeat.has_stopped),
            )
            .await
            .is_err();
            self.heartbeat.borrow().check_alive()?;
            loop {
                let began = Instant::now();
                let cause =
                    match timeout_at(until.min(began + REQUEST_TIMEOUT), self.renew(hold)).await {
                        Ok(Ok(true)) => break until = began + RENEW_DEADLINE,
                        Ok(Ok(false)) => return Err(LeaseError::Taken),
                        Ok(Err(error)) => LeaseError::RenewalFailed(ApiError::of(&error)),
                        Err(_) => LeaseError::RenewalTimedOut,
                    };
                if !hold || Instant::now() + RETRY_PERIOD >= until {
                    return Err(cause);
                }
                sleep(RETRY_PERIOD).await;
            }
            if !hold {
                return Ok(());
            }
            contact.send_modify(|contact| contact.at = Instant::now());
            self.leader_state.send_modify(|leader_state| {
                if let LeaderState::Leader { until: end, .. } = leader_state {
                    *end = until;
                }
            });
        }
    }

    pub async fn run(mut self, contact: watch::Sender<Contact>) {
        let result = match self.acquire(&contact).await {
            Ok(Some(until)) => self.hold(until, &contact).await,
            result => result.map(drop),
        };
        self.leader_state.send_replace(LeaderState::Ended(result));
    }
}
