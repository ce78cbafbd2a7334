//! Connects the engine to an API server: runs its watches and requests, and gives it the time.
//!
//! A second thread holds the lease and answers probes, so that a long cycle costs neither.

pub mod lease;
mod listener;
mod probes;
mod pulse;
mod traffic;

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use muster_api::Time;
use muster_engine::settings::Settings;
use muster_engine::{Engine, Handover};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch as latest};
use tokio::time::{Instant, sleep, timeout};
use tracing::{error, info};

use self::lease::{Candidate, Standing};
use self::probes::{Probes, Scrape};
use self::pulse::{BEAT, Pulse};
use self::traffic::Traffic;
use crate::app::client;
use crate::app::client::{Connection, runtime};
use crate::app::options::Process;

/// The most inputs that are taken before the engine runs, so that a flood of events cannot hold back a decision.
const BATCH: usize = 1024;
const LARGE_WRAPPER: usize = 200;
const LONGEST_GATHERING: Duration = Duration::from_millis(40);
/// How long a leader that is told to stop waits for its last requests.
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// The engine's thread's ends of the channels between the two.
struct Link {
    pulse: latest::Sender<Pulse>,
    /// `None` if there is no election.
    standing: Option<latest::Receiver<Standing>>,
    scrapes: mpsc::Receiver<Scrape>,
}

fn now() -> Time {
    jiff::Timestamp::now().into()
}

impl Process {
    fn start_second_thread(&self, config: kube::Config) -> Result<Link, String> {
        let (pulse, pulses) = latest::channel(Pulse::first());
        let (standings, standing) = latest::channel(Standing::Standby);
        let (contacts, contact) = latest::channel(Instant::now());
        let (ask, scrapes) = mpsc::channel(4);
        let (second, elects) = (runtime()?, !self.no_leader_election);
        let runtime = second.handle().clone();
        std::thread::spawn(move || second.block_on(std::future::pending::<()>()));
        let _entered = runtime.enter();
        if let Some(address) = self.listen {
            let listener = listener::listen(address).map_err(|cause| format!("--listen {address}: {cause}"))?;
            info!("serving metrics and probes at {}", listener.local_addr().unwrap_or(address));
            let probes = Probes { pulse: pulses.clone(), contact: elects.then_some(contact), scrapes: ask };
            runtime.spawn(axum::serve(listener, probes.router()).into_future());
        }
        if elects {
            let namespace = self.lease_namespace.clone().unwrap_or(config.default_namespace.clone());
            runtime.spawn(Candidate::new(client::client_of(config)?, &namespace, pulses, standings).run(contacts));
        }
        Ok(Link { pulse, standing: elects.then_some(standing), scrapes })
    }

    /// Runs until SIGINT or SIGTERM, or until the lease is lost.
    pub async fn run(&self, connection: &Connection, settings: Settings) -> Result<(), String> {
        let config = connection.configure().await?;
        let (client, version) = client::connect(config.clone()).await?;
        let mut link = self.start_second_thread(config.clone())?;
        info!("Muster {} on Kubernetes {version} at {}", env!("CARGO_PKG_VERSION"), config.cluster_url);
        let (mut engine, mut traffic) = (Engine::new(settings), Traffic::new(client));
        drive(&mut engine, &mut traffic, &mut link).await?;

        // Every write can be the last. But the next leader should know of every admission, or else wait out the lease.
        let replies = traffic.calls.by_ref().map(|input| engine.handle(input, now())).count();
        _ = timeout(LAST_REPLIES, replies).await;
        if let Some(standing) = link.standing.as_mut().filter(|_| !engine.is_admitting()) {
            link.pulse.send_modify(|pulse| (pulse.handover, pulse.has_stopped) = (engine.handover(), true));
            if let Ok(Standing::Ended(Err(cause))) =
                standing.wait_for(|standing| matches!(standing, Standing::Ended(_))).await.as_deref()
            {
                error!("{cause}");
            }
        }
        Ok(())
    }
}

impl Link {
    /// Fails once this replica may write no more. It is asked before anything is sent, so that a process which was
    /// paused stops by itself.
    fn check_lease(&self) -> Result<(), String> {
        match self.standing.as_ref().map(|standing| standing.borrow()).as_deref() {
            Some(Standing::Ended(Err(cause))) => Err(cause.clone()),
            Some(Standing::Leader { until, .. }) if *until <= Instant::now() => {
                Err("lost the lease: it was not renewed in time".into())
            }
            _ => Ok(()),
        }
    }

    fn won(&self) -> Option<Handover> {
        match self.standing.as_ref().map(|standing| standing.borrow()).as_deref() {
            Some(Standing::Leader { handover, .. }) => Some(handover.clone()),
            Some(_) => None,
            None => Some(Handover::new()),
        }
    }

    fn beat(&self, engine: &Engine) {
        let was_ready = self.pulse.borrow().is_ready;
        if self.pulse.borrow().at.elapsed() < BEAT / 4 && (was_ready || !engine.is_ready()) {
            return;
        }
        let trouble = engine.check_ready(now()).err();
        if trouble.is_none() && !was_ready {
            info!("ready: every cache is filled");
        }
        let (is_ready, trouble, handover) = (trouble.is_none(), trouble.unwrap_or_default(), engine.handover());
        self.pulse.send_replace(Pulse { at: Instant::now(), is_ready, trouble, handover, has_stopped: false });
    }
}

/// A step of a large wrapper costs as much for one of its pods' events as for hundreds. So after such a step, inputs are
/// collected for a while, and only what was asked for already goes out. Returns whether any came.
async fn gather(engine: &mut Engine, traffic: &mut Traffic, link: &Link, span: Duration) -> Result<bool, String> {
    let (until, mut has_input) = (Instant::now() + span, false);
    while Instant::now() < until
        && let Ok(input) = timeout(until.saturating_duration_since(Instant::now()), traffic.next()).await
    {
        has_input = true;
        engine.handle(input, now());
        link.check_lease()?;
        engine.send_queued(now()).for_each(|output| traffic.start(output));
    }
    Ok(has_input)
}

async fn drive(engine: &mut Engine, traffic: &mut Traffic, link: &mut Link) -> Result<(), String> {
    let listen = |kind| signal(kind).map_err(|cause| cause.to_string());
    let (mut interrupt, mut terminate) = (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    let (mut has_won, mut has_input) = (false, false);
    loop {
        if let Some(handover) = (!has_won).then(|| link.won()).flatten() {
            has_won = true;
            engine.lead(handover, now());
        }
        let began = Instant::now();
        let outputs = engine.run(now());
        let took = (has_input && engine.is_leading()).then(|| began.elapsed());
        took.inspect(|took| engine.metrics.cycles.observe(took.as_secs_f64()));
        link.check_lease()?;
        outputs.into_iter().for_each(|output| traffic.start(output));
        link.beat(engine);
        let mut gathered = false;
        if let Some(took) = took.filter(|_| engine.most_pods_stepped >= LARGE_WRAPPER) {
            gathered = gather(engine, traffic, link, (4 * took).min(LONGEST_GATHERING)).await?;
        }

        let pause = engine.next_run().map_or(BEAT, |at| Duration::from_millis((at - now()).as_millis().unsigned_abs()));
        let news = async { link.standing.as_mut()?.changed().await.ok() };
        has_input = gathered;
        tokio::select! {
            biased;
            _ = interrupt.recv() => return Ok(()),
            _ = terminate.recv() => return Ok(()),
            Some(()) = news => continue,
            Some(scrape) = link.scrapes.recv() => scrape.answer(engine, now()),
            input = traffic.next() => {
                has_input = true;
                engine.handle(input, now());
            }
            () = std::future::ready(()), if gathered => {}
            () = sleep(pause.min(BEAT)) => {}
        }
        for _ in 0..BATCH {
            let Some(input) = traffic.next().now_or_never() else { break };
            engine.handle(input, now());
        }
    }
}
