//! The watches that fill the store, with whatever rights the user has.

use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use kube::Client;
use muster_api::QueueSpec;
use muster_dialects::subtree;
use muster_engine::{Collection, Event, Request};
use muster_workload::view::{Node, Pod, Raw};
use serde::de::IgnoredAny;
use tokio::sync::watch::Sender;
use tokio::time::{sleep, timeout};

use super::state::Dashboard;
use super::store::{DefaultQueue, Outage, Row, Store, Table};
use crate::app::api_error::ApiError;
use crate::app::client::deployment;
use crate::app::client::watch::{self, Selectors};
use crate::app::report::controller_status::ControllerObserver;
use crate::app::report::{Work, usage};

pub const RETRY_DELAY: Duration = Duration::from_secs(3);
/// Rights and CRDs seldom change.
const LONG_RETRY_DELAY: Duration = Duration::from_secs(30);
/// The controller's Deployments are read once for so many reads of its Lease.
const LOOKS_PER_DEPLOYMENT: u32 = 5;
const DEADLINE: Duration = Duration::from_secs(10);

/// Keeps the tables of a `State` up to date by watching them.
pub struct TableWatcher<'a, State>(pub &'a Client, pub &'a Sender<State>);

pub fn by_fields(fields: impl Into<String>) -> Selectors {
    Selectors {
        fields: Some(fields.into()),
        labels: None,
    }
}

impl<State> TableWatcher<'_, State> {
    /// Watches a collection into a table, for ever. `namespaces` are tried in turn, until one is not forbidden.
    pub async fn fill<T>(
        &self,
        (collection, selectors): (Collection, Selectors),
        namespaces: &[&str],
        table: impl Fn(&mut State) -> &mut Table<T>,
        keep: impl Fn(Raw) -> Option<T>,
    ) {
        let Self(client, state) = *self;
        loop {
            for namespace in namespaces {
                let mut events =
                    watch::selected(client.clone(), &collection, namespace, selectors.clone())
                        .boxed();
                // kube's watcher gives no sign when it has recovered from an error. A new watch does, by its first
                // list.
                let (code, message) = loop {
                    match events.next().await {
                        Some(Event::Failed { code, message }) => break (code, message),
                        Some(event) => state.send_modify(|state| {
                            if matches!(event, Event::Listed) {
                                table(state).namespace = (*namespace).to_owned();
                            }
                            table(state).apply(event, &keep);
                        }),
                        None => break (None, "the watch has ended".into()),
                    }
                };
                // A 410 only means that the resourceVersion has expired, so list again at once.
                if code == Some(410) {
                    break;
                }
                if code != Some(403) || Some(namespace) == namespaces.last() {
                    state.send_modify(|state| {
                        table(state).apply(Event::Failed { code, message }, &keep)
                    });
                    sleep(if matches!(code, Some(403 | 404)) {
                        LONG_RETRY_DELAY
                    } else {
                        RETRY_DELAY
                    })
                    .await;
                    break;
                }
            }
        }
    }
}

/// A failed read keeps what was known before.
fn default_queue(known: DefaultQueue, error: Option<&ApiError>, is_off: bool) -> DefaultQueue {
    match error {
        None if is_off => DefaultQueue::Off,
        None => DefaultQueue::On,
        Some(ApiError {
            code: Some(403), ..
        }) if known == DefaultQueue::Unread => DefaultQueue::Assumed,
        Some(_) => known,
    }
}

async fn follow_controller(dashboard: &Dashboard) {
    let mut observer = ControllerObserver::default();
    loop {
        let (deployments, options) = deployment::controllers(&dashboard.session).await;
        let error = deployments.as_ref().err();
        dashboard.store.send_modify(|store| {
            store.default_queue =
                default_queue(store.default_queue, error, options.no_default_queue);
        });
        for _ in 0..if error.is_some_and(ApiError::is_transient) {
            1
        } else {
            LOOKS_PER_DEPLOYMENT
        } {
            let leases = dashboard.session.leases().await;
            let leases = leases.as_deref();
            let deployments = deployments.as_deref().unwrap_or_default();
            let controller_status =
                observer.look(leases, deployments, jiff::Timestamp::now().into());
            dashboard
                .store
                .send_modify(|store| store.controller = Some(controller_status));
            sleep(RETRY_DELAY).await;
        }
    }
}

async fn fill_all(dashboard: &Dashboard, namespace: &str) {
    let (watcher, own, all) = (
        TableWatcher(&dashboard.session.client, &dashboard.store),
        &[namespace, &dashboard.session.namespace],
        &[""],
    );
    let whole = |names| (Collection::of(names), Selectors::default());
    let nodes = (Collection::all("v1", "nodes"), Selectors::default());
    let pods = (
        Collection::all("v1", "pods"),
        by_fields("status.phase!=Succeeded,status.phase!=Failed"),
    );
    let node_and_requests = |object| {
        let pod = Pod::read(&object, None).ok()?;
        Some((pod.node?, pod.info.requests().clone()))
    };
    let without_runs = |object| {
        let mut spec = usage::read(&object).ok()?;
        spec.runs = Vec::new();
        Some(spec)
    };
    let subtrees = subtree::NAMES.iter().map(|names| {
        watcher.fill(
            whole(names),
            all,
            |store| store.subtrees.entry(names.group).or_default(),
            Some,
        )
    });
    let work = dashboard
        .dialects
        .iter()
        .enumerate()
        .map(|(index, dialect)| {
            let row = |object| Some(Row::of(&Work::new(dialect, object)));
            watcher.fill(
                whole(dialect.names()),
                own,
                move |store| &mut store.work[index].1,
                row,
            )
        });
    tokio::join!(
        watcher.fill(
            whole(&QueueSpec::NAMES),
            all,
            |store| &mut store.queues,
            Some
        ),
        watcher.fill(
            nodes,
            all,
            |store| &mut store.nodes,
            |object| Node::read(&object).ok()
        ),
        watcher.fill(pods, all, |store| &mut store.pods, node_and_requests),
        watcher.fill(
            whole(&muster_api::usage::NAMES),
            all,
            |store| &mut store.usage,
            without_runs
        ),
        join_all(subtrees),
        join_all(work),
        follow_controller(dashboard),
    );
}

/// Asks the API server for its version, to detect an outage. The watches cannot: one over a dead connection is only
/// silent, and one whose credential has expired goes on until it ends.
async fn outage(dashboard: &Dashboard) -> Option<Outage> {
    sleep(RETRY_DELAY).await;
    let since = jiff::Timestamp::now().into();
    match timeout(
        DEADLINE,
        dashboard
            .session
            .call::<IgnoredAny>(Request::get("/version".into())),
    )
    .await
    {
        // Listing everything again would not help with the other refusals, and would add to the load behind a 429.
        Ok(Err(ApiError {
            code: code @ (None | Some(401 | 500..)),
            message,
        })) => Some(Outage {
            since,
            code,
            message,
        }),
        Ok(_) => None,
        Err(_) => Some(Outage {
            since,
            code: None,
            message: ApiError::timeout(DEADLINE).message,
        }),
    }
}

pub async fn run(dashboard: &Dashboard, namespace: &str) -> ! {
    loop {
        let first = async {
            loop {
                if let Some(first) = outage(dashboard).await {
                    return first;
                }
            }
        };
        let first = tokio::select! {
            () = fill_all(dashboard, namespace) => continue,
            first = first => first,
        };
        let (since, mut latest) = (first.since, Some(first));
        while let Some(one) = latest {
            dashboard
                .store
                .send_modify(|store| store.outage = Some(Outage { since, ..one }));
            latest = outage(dashboard).await;
        }
        dashboard.store.send_modify(Store::resume);
    }
}

#[cfg(test)]
mod tests {
    use super::DefaultQueue::{Assumed, Off, On, Unread};
    use super::*;

    #[test]
    fn a_failed_read_of_the_flags_does_not_bring_the_default_queue_back() {
        let refused = |known, code| {
            default_queue(
                known,
                Some(&ApiError {
                    code,
                    message: String::new(),
                }),
                false,
            )
        };
        assert_eq!(
            [
                default_queue(On, None, true),
                default_queue(Off, None, false)
            ],
            [Off, On]
        );
        assert_eq!(
            [None, Some(401), Some(403), Some(503)].map(|code| refused(Off, code)),
            [Off; 4]
        );
        assert_eq!(
            [Some(503), Some(403)].map(|code| refused(Unread, code)),
            [Unread, Assumed]
        );
    }
}
