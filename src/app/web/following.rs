//! The watches and the log of one wrapper, which last as long as its page is open.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use kube::api::LogParams;
use muster_engine::Collection;
use muster_workload::view::{Raw, Uid};
use tokio::runtime::Handle;
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::sleep;

use super::detail::{Detail, LOG_LINES, Log, Member, Target};
use super::feeds::{Feeder, PAUSE, by_fields};
use super::state::App;
use super::store::{Reading, Store};
use crate::app::client::watch::Selectors;
use crate::app::client::{Session, log_lines, why};
use crate::app::report::Work;

/// A longer line of a log is broken.
const LINE_BYTES: u64 = 4096;
const ANSWER_LIFE: Duration = Duration::from_secs(5);
/// An answer reads the whole cluster, so one that took long is kept this many times as long.
const ANSWER_REST: u32 = 10;

pub struct Following {
    pub detail: Receiver<Detail>,
    task: JoinHandle<()>,
}

impl Following {
    pub fn start(app: Arc<App>, target: Target) -> Self {
        let sender = Sender::new(Detail::new(target.clone()));
        let detail = sender.subscribe();
        let task = tokio::spawn(async move {
            let is_reachable = |store: &Store| store.outage.is_none().then_some(());
            whenever(&app.store, is_reachable, |()| follow(&app, &target, &sender)).await;
        });
        Self { detail, task }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Runs a job while the state has a key, and afresh whenever that key changes.
async fn whenever<State, Key: Clone + PartialEq, Job: Future<Output = ()>>(
    state: &Sender<State>,
    key: impl Fn(&State) -> Option<Key>,
    job: impl Fn(Key) -> Job,
) {
    let mut changes = state.subscribe();
    loop {
        let current = key(&changes.borrow_and_update());
        let run = async {
            if let Some(current) = current.clone() {
                job(current).await;
            }
            std::future::pending().await
        };
        tokio::select! {
            () = run => {}
            () = async { _ = changes.wait_for(|state| key(state) != current).await } => {}
        }
    }
}

async fn follow(app: &Arc<App>, target: &Target, detail: &Sender<Detail>) {
    detail.send_modify(Detail::outdate);
    let (feeder, namespace) = (&Feeder(&app.session.client, detail), &[target.namespace.as_str()]);
    let own = (Collection::of(target.dialect.names()), by_fields(format!("metadata.name={}", target.name)));
    let events = |fields: String| (Collection::all("v1", "events"), by_fields(fields));
    let happening = |object: Raw| object.read().ok();
    let owners = |detail: &Detail| detail.work().map(Work::pod_selector);
    let pods = |selector: String| {
        let theirs = Selectors { labels: Some(selector), fields: None };
        feeder.fill((Collection::all("v1", "pods"), theirs), namespace, |detail| &mut detail.pods, Member::read)
    };
    let own_events = |uid: Uid| {
        detail.send_modify(|detail| detail.was_seen = true);
        feeder.fill(events(format!("involvedObject.uid={uid}")), namespace, |detail| &mut detail.events, happening)
    };
    let uid = |detail: &Detail| Some(detail.work()?.object.meta.uid.clone());
    let question = |detail: &Detail| {
        let work = detail.work().filter(|_| detail.needs_answer())?;
        Some((work.object.meta.uid.clone(), work.summary().state, work.summary().reason))
    };
    tokio::join!(
        feeder.fill(own, namespace, |detail| &mut detail.object, |object| Some(Work::new(&target.dialect, object))),
        feeder.fill(events("type=Warning".into()), namespace, |detail| &mut detail.warnings, happening),
        whenever(detail, owners, pods),
        whenever(detail, uid, own_events),
        whenever(detail, question, |_| answer(app, detail)),
        whenever(detail, Detail::log_source, |source| log(app, &target.namespace, source, detail)),
    );
}

/// On a thread of its own, since it plans the whole cluster's admissions. One runs at a time.
async fn answer(app: &Arc<App>, detail: &Sender<Detail>) {
    loop {
        let Some(work) = detail.borrow().work().cloned() else { return };
        let (app, runtime) = (app.clone(), Handle::current());
        let worked_out = spawn_blocking(move || {
            let mut last = app.last_answer.lock().unwrap_or_else(PoisonError::into_inner);
            let (meta, began) = (&work.object.meta, Instant::now());
            let key = (meta.uid.clone(), meta.version());
            last.take_if(|(known, until, _)| *known != key || *until <= began);
            let entry = last.get_or_insert_with(|| {
                let session = Session { client: app.session.client.clone(), namespace: meta.namespace.to_string() };
                let answer = runtime.block_on(why(&session, &work));
                (key, Instant::now() + ANSWER_LIFE.max(began.elapsed() * ANSWER_REST), Arc::new(answer))
            });
            entry.clone()
        });
        let Ok((_, until, answer)) = worked_out.await else { return };
        detail.send_modify(|detail| detail.answer = Some(answer));
        tokio::time::sleep_until(until.into()).await;
    }
}

async fn read_log(app: &App, namespace: &str, source: &str, detail: &Sender<Detail>) -> Result<(), String> {
    let (pod, container) = source.split_once('/').unwrap_or_default();
    let (container, tail_lines) = (Some(container.to_owned()), Some(LOG_LINES as i64));
    let parameters = LogParams { container, tail_lines, follow: true, ..LogParams::default() };
    let mut lines = log_lines(&app.session.client, (namespace, pod), &parameters, LINE_BYTES).await?;
    detail.send_modify(|detail| detail.log.reading = Reading::Current);
    for number in 0.. {
        let Some(line) = lines.try_next().await? else { break };
        detail.send_modify(|Detail { log, .. }| {
            log.lines.drain(..if number == 0 { log.lines.len() } else { log.lines.len() / LOG_LINES });
            log.lines.push_back((number, line));
        });
    }
    Ok(())
}

/// Until the pod has ended, since a container may start late, or again.
async fn log(app: &App, namespace: &str, source: String, detail: &Sender<Detail>) {
    let is_over = |one: &Member| !one.pod.is_live() && one.logs().any(|log| log == source);
    detail.send_modify(|detail| detail.log = Log { source: source.clone(), ..Log::default() });
    loop {
        let was_over = detail.borrow().pods.rows.values().any(is_over);
        match read_log(app, namespace, &source, detail).await {
            Ok(()) if was_over => return,
            Ok(()) => {}
            Err(cause) => detail.send_modify(|detail| detail.log.reading = Reading::Broken(cause)),
        }
        sleep(PAUSE).await;
    }
}
