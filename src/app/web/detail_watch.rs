//! The watches and the log of one wrapper, which last as long as its page is open.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use futures::TryStreamExt;
use kube::api::LogParams;
use muster_engine::Collection;
use muster_workload::view::Raw;
use tokio::runtime::Handle;
use tokio::sync::watch::{Receiver, Sender};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::sleep;

use super::detail::{Detail, LOG_LINES, Log, PodRow, Target};
use super::state::Dashboard;
use super::store::{Store, WatchState};
use super::watches::{RETRY_DELAY, TableWatcher, by_fields};
use crate::app::api_error::ApiError;
use crate::app::client::watch::Selectors;
use crate::app::client::{Session, log_lines, why};
use crate::app::report::plain::wrappers_named;
use crate::app::report::{Kind, Work};

/// A longer line of a log is split.
const LINE_BYTES: u64 = 4096;
const MIN_CACHE_TIME: Duration = Duration::from_secs(5);
/// An explanation reads the whole cluster, so it is cached for this many times as long as it took.
const CACHE_TIME_FACTOR: u32 = 10;

pub struct DetailWatch {
    pub detail: Receiver<Detail>,
    task: JoinHandle<()>,
}

impl DetailWatch {
    pub fn start(dashboard: Arc<Dashboard>, target: Target) -> Self {
        let sender = Sender::new(Detail::new(target.clone()));
        let detail = sender.subscribe();
        let task = tokio::spawn(async move {
            let is_reachable = |store: &Store| store.outage.is_none().then_some(());
            whenever(&dashboard.store, is_reachable, |()| {
                follow(&dashboard, &target, &sender)
            })
            .await;
        });
        Self { detail, task }
    }
}

impl Drop for DetailWatch {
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

async fn follow(dashboard: &Arc<Dashboard>, target: &Target, detail: &Sender<Detail>) {
    detail.send_modify(Detail::outdate);
    let (watcher, namespace) = (
        &TableWatcher(&dashboard.session.client, detail),
        &[target.namespace.as_str()],
    );
    let own = (
        Collection::of(target.dialect.names()),
        match wrappers_named(&target.name).filter(|_| target.is_plain()) {
            Some(labels) => Selectors {
                labels: Some(labels),
                fields: None,
            },
            None => by_fields(format!("metadata.name={}", target.name)),
        },
    );
    let is_target = |work: &Work| {
        !target.is_plain() || (work.kind(), work.name()) == (target.kind, &target.name)
    };
    let events = |fields: String| (Collection::all("v1", "events"), by_fields(fields));
    let read_event = |object: Raw| object.read().ok();
    let owners = |detail: &Detail| detail.work().map(Work::pod_selector);
    let pods = |selector: String| {
        // No label selects the gated pods of plain work.
        let plain = detail
            .borrow()
            .work()
            .filter(|work| work.plain.is_some())
            .cloned();
        let theirs = Selectors {
            labels: plain.is_none().then_some(selector),
            fields: None,
        };
        watcher.fill(
            (Collection::all("v1", "pods"), theirs),
            namespace,
            |detail| &mut detail.pods,
            move |pod| {
                let is_its = plain
                    .as_ref()
                    .is_none_or(|work| work.has_part(Kind::POD, &pod));
                is_its.then(|| PodRow::read(pod)).flatten()
            },
        )
    };
    let own_events = |fields: String| {
        detail.send_modify(|detail| detail.was_seen = true);
        watcher.fill(
            events(fields),
            namespace,
            |detail| &mut detail.events,
            read_event,
        )
    };
    let event_fields = |detail: &Detail| detail.work().map(Work::event_selector);
    let question = |detail: &Detail| {
        let work = detail.work().filter(|_| detail.needs_answer())?;
        Some((
            work.object.meta.uid.clone(),
            work.summary().state,
            work.summary().reason,
        ))
    };
    tokio::join!(
        watcher.fill(
            own,
            namespace,
            |detail| &mut detail.object,
            |object| Some(Work::new(&target.dialect, object)).filter(is_target)
        ),
        watcher.fill(
            events("type=Warning".into()),
            namespace,
            |detail| &mut detail.warnings,
            read_event
        ),
        whenever(detail, owners, pods),
        whenever(detail, event_fields, own_events),
        whenever(detail, question, |_| answer(dashboard, detail)),
        whenever(detail, Detail::log_source, |source| log(
            dashboard,
            &target.namespace,
            source,
            detail
        )),
    );
}

/// Keeps the explanation up to date. Planning the whole cluster's admissions would block the server, so it runs on
/// another thread, and only once at a time.
async fn answer(dashboard: &Arc<Dashboard>, detail: &Sender<Detail>) {
    loop {
        let Some(work) = detail.borrow().work().cloned() else {
            return;
        };
        let (dashboard, runtime) = (dashboard.clone(), Handle::current());
        let worked_out = spawn_blocking(move || {
            let mut last = dashboard
                .last_answer
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            let (meta, began) = (&work.object.meta, Instant::now());
            let key = (meta.uid.clone(), meta.version());
            last.take_if(|(known, until, _)| *known != key || *until <= began);
            let entry = last.get_or_insert_with(|| {
                let session = Session {
                    client: dashboard.session.client.clone(),
                    namespace: meta.namespace.to_string(),
                };
                let answer = runtime.block_on(why(&session, &work));
                (
                    key,
                    Instant::now() + MIN_CACHE_TIME.max(began.elapsed() * CACHE_TIME_FACTOR),
                    Arc::new(answer),
                )
            });
            entry.clone()
        });
        let Ok((_, until, answer)) = worked_out.await else {
            return;
        };
        detail.send_modify(|detail| detail.answer = Some(answer));
        tokio::time::sleep_until(until.into()).await;
    }
}

async fn read_log(
    dashboard: &Dashboard,
    namespace: &str,
    source: &str,
    detail: &Sender<Detail>,
) -> Result<(), ApiError> {
    let (pod, container) = source.split_once('/').unwrap_or_default();
    let (container, tail_lines) = (Some(container.to_owned()), Some(LOG_LINES as i64));
    let parameters = LogParams {
        container,
        tail_lines,
        follow: true,
        ..LogParams::default()
    };
    let mut lines = log_lines(
        &dashboard.session.client,
        (namespace, pod),
        &parameters,
        LINE_BYTES,
    )
    .await?;
    detail.send_modify(|detail| detail.log.reading = WatchState::Current);
    for number in 0.. {
        let Some(line) = lines.try_next().await? else {
            break;
        };
        detail.send_modify(|Detail { log, .. }| {
            log.lines.drain(
                ..if number == 0 {
                    log.lines.len()
                } else {
                    log.lines.len() / LOG_LINES
                },
            );
            log.lines.push_back((number, line));
        });
    }
    Ok(())
}

/// Streams a log, and retries until the pod has ended, since a container may start late or restart.
async fn log(dashboard: &Dashboard, namespace: &str, source: String, detail: &Sender<Detail>) {
    let is_over = |one: &PodRow| !one.pod.is_live() && one.logs().any(|log| log == source);
    detail.send_modify(|detail| {
        detail.log = Log {
            source: source.clone(),
            ..Log::default()
        }
    });
    loop {
        let was_over = detail.borrow().pods.rows.values().any(is_over);
        match read_log(dashboard, namespace, &source, detail).await {
            Ok(()) if was_over => return,
            Ok(()) => {}
            Err(cause) => {
                detail.send_modify(|detail| detail.log.reading = WatchState::Broken(cause.message))
            }
        }
        sleep(RETRY_DELAY).await;
    }
}
