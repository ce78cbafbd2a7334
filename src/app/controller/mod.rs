//! Connects the engine to an API server: runs its watches and requests, and gives it the time.
//!
//! A second thread holds the lease and answers probes, so that a long cycle costs neither.

mod heartbeat;
mod in_flight;
mod lease;
mod listener;
mod probes;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use muster_api::Time;
use muster_engine::settings::Settings;
use muster_engine::{Engine, Handover, Input, Reply};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch as latest};
use tokio::time::{Instant, sleep, timeout};
use tracing::{error, info};

use self::heartbeat::{HEARTBEAT_INTERVAL, Heartbeat};
use self::in_flight::InFlight;
use self::lease::{Contact, LeaderElector, LeaderState, LeaseError};
use self::probes::{Probes, Scrape};
use crate::app::client::{ConnectError, Connection, Endpoint, runtime};
use crate::app::options::Process;

/// The most inputs that are taken before the engine runs, so that a flood of events cannot hold back a decision.
const MAX_BATCH: usize = 1024;
const LARGE_WRAPPER: usize = 200;
const MAX_COLLECT_TIME: Duration = Duration::from_millis(40);
/// How long a leader that is told to stop waits for its last requests.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Why the controller exits. Failed requests and watches are not among these: the engine retries them.
#[derive(Debug, thiserror::Error)]
pub enum ControllerError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("--listen {address}: {cause}")]
    Listen {
        address: SocketAddr,
        cause: io::Error,
    },
    #[error(transparent)]
    Lease(#[from] LeaseError),
    /// A runtime or a signal handler could not be set up.
    #[error(transparent)]
    Setup(#[from] io::Error),
}

/// The engine thread's ends of its channels to the thread that holds the lease and answers probes.
struct Channels {
    heartbeat: latest::Sender<Heartbeat>,
    /// `None` if there is no election.
    leader_state: Option<latest::Receiver<LeaderState>>,
    scrapes: mpsc::Receiver<Scrape>,
}

fn now() -> Time {
    jiff::Timestamp::now().into()
}

impl Process {
    fn start_lease_thread(&self, endpoint: &Endpoint) -> Result<Channels, ControllerError> {
        let (heartbeat, heartbeats) = latest::channel(Heartbeat::first());
        let (leader_states, leader_state) = latest::channel(LeaderState::Standby);
        let (contacts, contact) = latest::channel(Contact::first());
        let (ask, scrapes) = mpsc::channel(4);
        let (second, elects) = (runtime()?, !self.no_leader_election);
        let runtime = second.handle().clone();
        std::thread::spawn(move || second.block_on(std::future::pending::<()>()));
        let _entered = runtime.enter();
        if let Some(address) = self.listen {
            let listener = listener::listen(address)
                .map_err(|cause| ControllerError::Listen { address, cause })?;
            info!(
                "serving metrics and probes at {}",
                listener.local_addr().unwrap_or(address)
            );
            let probes = Probes {
                heartbeat: heartbeats.clone(),
                contact: elects.then_some(contact),
                scrapes: ask,
            };
            runtime.spawn(axum::serve(listener, probes.router()).into_future());
        }
        if elects {
            let namespace = self
                .lease_namespace
                .clone()
                .unwrap_or(endpoint.config.default_namespace.clone());
            runtime.spawn(
                LeaderElector::new(endpoint.client()?, &namespace, heartbeats, leader_states)
                    .run(contacts),
            );
        }
        Ok(Channels {
            heartbeat,
            leader_state: elects.then_some(leader_state),
            scrapes,
        })
    }

    /// Runs until SIGINT or SIGTERM, or until the lease is lost.
    pub async fn run(
        &self,
        connection: &Connection,
        settings: Settings,
    ) -> Result<(), ControllerError> {
        let endpoint = connection.configure()?;
        let (client, version) = endpoint.connect().await?;
        let mut channels = self.start_lease_thread(&endpoint)?;
        info!(
            "Muster {} on Kubernetes {version} at {}",
            env!("CARGO_PKG_VERSION"),
            endpoint.config.cluster_url
        );
        let (mut engine, mut in_flight) = (Engine::new(settings), InFlight::new(client));
        run_engine(&mut engine, &mut in_flight, &mut channels).await?;

        // Stopping is safe after any write. But the next leader must know of every admission, so with one still
        // unanswered the lease is left to expire and is not handed over.
        let replies = in_flight
            .calls
            .by_ref()
            .map(|input| engine.handle(input, now()))
            .count();
        if timeout(SHUTDOWN_TIMEOUT, replies).await.is_ok() {
            _ = timeout(
                SHUTDOWN_TIMEOUT,
                save_usage(&mut engine, &mut in_flight, &channels),
            )
            .await;
        }
        if let Some(leader_state) = channels
            .leader_state
            .as_mut()
            .filter(|_| !engine.is_admitting())
        {
            channels.heartbeat.send_modify(|heartbeat| {
                (heartbeat.handover, heartbeat.has_stopped) = (engine.handover(), true)
            });
            if let Ok(LeaderState::Ended(Err(cause))) = leader_state
                .wait_for(|leader_state| matches!(leader_state, LeaderState::Ended(_)))
                .await
                .as_deref()
            {
                error!("{cause}");
            }
        }
        Ok(())
    }
}

impl Channels {
    /// Fails once this replica may no longer write. It is called before every send, so that a process which was paused
    /// beyond its lease writes nothing more.
    fn check_lease(&self) -> Result<(), LeaseError> {
        match self
            .leader_state
            .as_ref()
            .map(|leader_state| leader_state.borrow())
            .as_deref()
        {
            Some(LeaderState::Ended(Err(cause))) => Err(cause.clone()),
            Some(LeaderState::Leader { until, .. }) if *until <= Instant::now() => {
                Err(LeaseError::Expired)
            }
            _ => Ok(()),
        }
    }

    fn won(&self) -> Option<Handover> {
        match self
            .leader_state
            .as_ref()
            .map(|leader_state| leader_state.borrow())
            .as_deref()
        {
            Some(LeaderState::Leader { handover, .. }) => Some(handover.clone()),
            Some(_) => None,
            None => Some(Handover::new()),
        }
    }

    fn send_heartbeat(&self, engine: &Engine) {
        let (was_ready, is_leading) = (self.heartbeat.borrow().is_ready(), engine.is_leading());
        if self.heartbeat.borrow().at.elapsed() < HEARTBEAT_INTERVAL / 4
            && (was_ready || !engine.is_ready())
            && self.heartbeat.borrow().is_leading == is_leading
        {
            return;
        }
        let (readiness, handover) = (engine.check_ready(now()), engine.handover());
        if readiness.is_ok() && !was_ready {
            info!("ready: every cache is filled");
        }
        self.heartbeat.send_replace(Heartbeat {
            at: Instant::now(),
            readiness,
            handover,
            is_leading,
            has_stopped: false,
        });
    }
}

/// Work that ended and was deleted in the last seconds is known only to this process. It stops at the first failure.
async fn save_usage(engine: &mut Engine, in_flight: &mut InFlight, channels: &Channels) {
    for request in engine.save_usage(now()) {
        if channels.check_lease().is_err() {
            return;
        }
        in_flight.start(request);
        let Some(Input::Replied(_, Reply::Done { .. })) = in_flight.calls.next().await else {
            return;
        };
    }
}

/// Reconciling a large wrapper costs as much for one pod event as for hundreds. So afterwards, inputs are collected for
/// `span`, and only requests that are already queued are sent. Returns whether any input came.
async fn collect_inputs(
    engine: &mut Engine,
    in_flight: &mut InFlight,
    channels: &Channels,
    span: Duration,
) -> Result<bool, LeaseError> {
    let (until, mut has_input) = (Instant::now() + span, false);
    while Instant::now() < until
        && let Ok(input) = timeout(
            until.saturating_duration_since(Instant::now()),
            in_flight.next(),
        )
        .await
    {
        has_input = true;
        engine.handle(input, now());
        channels.check_lease()?;
        engine
            .send_queued(now())
            .for_each(|output| in_flight.start(output));
    }
    Ok(has_input)
}

async fn run_engine(
    engine: &mut Engine,
    in_flight: &mut InFlight,
    channels: &mut Channels,
) -> Result<(), ControllerError> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    let (mut has_won, mut has_input) = (false, false);
    loop {
        if let Some(handover) = (!has_won).then(|| channels.won()).flatten() {
            has_won = true;
            engine.lead(handover, now());
        }
        let began = Instant::now();
        let outputs = engine.run(now());
        let took = (has_input && engine.is_leading()).then(|| began.elapsed());
        took.inspect(|took| engine.record_run_time(*took));
        channels.check_lease()?;
        outputs
            .into_iter()
            .for_each(|output| in_flight.start(output));
        channels.send_heartbeat(engine);
        let mut collected = false;
        if let Some(took) = took.filter(|_| engine.most_pods_stepped() >= LARGE_WRAPPER) {
            collected = collect_inputs(
                engine,
                in_flight,
                channels,
                (4 * took).min(MAX_COLLECT_TIME),
            )
            .await?;
        }

        let pause = engine.next_run().map_or(HEARTBEAT_INTERVAL, |at| {
            Duration::from_millis((at - now()).as_millis().unsigned_abs())
        });
        let leader_change = async { channels.leader_state.as_mut()?.changed().await.ok() };
        has_input = collected;
        tokio::select! {
            biased;
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            Some(()) = leader_change => continue,
            Some(scrape) = channels.scrapes.recv() => scrape.answer(engine, now()),
            input = in_flight.next() => {
                has_input = true;
                engine.handle(input, now());
            }
            () = std::future::ready(()), if collected => {}
            () = sleep(pause.min(HEARTBEAT_INTERVAL)) => {}
        }
        for _ in 0..MAX_BATCH {
            let Some(input) = in_flight.next().now_or_never() else {
                break;
            };
            engine.handle(input, now());
        }
    }
}
