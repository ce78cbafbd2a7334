//! What the engine's thread tells the thread that holds the lease and answers probes.

use std::time::Duration;

use muster_engine::{Handover, NotReady};
use tokio::time::Instant;

/// The engine's thread wakes at least this often.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, thiserror::Error)]
#[error("the engine has not run for {} s", .0.as_secs())]
pub struct Stalled(Duration);

#[derive(Clone, Debug)]
pub struct Heartbeat {
    pub at: Instant,
    pub readiness: Result<(), NotReady>,
    pub handover: Handover,
    /// The engine has taken over, and has been through every wrapper once.
    pub is_leading: bool,
    /// The engine sends nothing more, so the lease can be released.
    pub has_stopped: bool,
}

impl Heartbeat {
    pub fn first() -> Self {
        Self {
            at: Instant::now(),
            readiness: Err(NotReady::Starting),
            handover: Handover::new(),
            is_leading: false,
            has_stopped: false,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.readiness.is_ok()
    }

    pub fn check_alive(&self) -> Result<(), Stalled> {
        let silence = self.at.elapsed();
        if silence < LIVENESS_TIMEOUT {
            Ok(())
        } else {
            Err(Stalled(silence))
        }
    }
}
