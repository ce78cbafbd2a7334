//! The engine's watches and requests that are under way.

use std::collections::HashMap;

use futures::StreamExt;
use futures::future::LocalBoxFuture;
use futures::stream::{AbortHandle, FuturesUnordered, LocalBoxStream, SelectAll, abortable};
use muster_engine::{Input, Output, WatchError, WatchId};

use crate::app::client;
use crate::app::client::watch;

/// Dropping a watch drops its events too, so none arrives after `Unwatch`.
pub struct InFlight {
    client: kube::Client,
    watches: SelectAll<LocalBoxStream<'static, Input>>,
    handles: HashMap<WatchId, AbortHandle>,
    pub calls: FuturesUnordered<LocalBoxFuture<'static, Input>>,
}

impl InFlight {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            watches: SelectAll::new(),
            handles: HashMap::new(),
            calls: FuturesUnordered::new(),
        }
    }

    pub fn start(&mut self, output: Output) {
        let client = self.client.clone();
        match output {
            Output::Watch(feed, collection) => {
                let (events, handle) =
                    abortable(watch::events(client, &collection, &feed.namespace));
                self.handles
                    .insert(feed.clone(), handle)
                    .inspect(AbortHandle::abort);
                self.watches.push(
                    events
                        .map(move |event| Input::Watched(feed.clone(), event))
                        .boxed_local(),
                );
            }
            Output::Unwatch(feed) => drop(self.handles.remove(&feed).inspect(AbortHandle::abort)),
            Output::Discover(kind) => self.calls.push(Box::pin(async move {
                let result = client::discover(&client, &kind).await;
                Input::Discovered(
                    kind,
                    result.map_err(|error| WatchError {
                        code: error.code,
                        message: error.message,
                    }),
                )
            })),
            Output::Send(purpose, request) => {
                self.calls.push(Box::pin(async move {
                    Input::Replied(purpose, client::send(&client, request).await)
                }));
            }
        }
    }

    pub async fn next(&mut self) -> Input {
        tokio::select! {
            biased;
            Some(input) = self.calls.next() => input,
            Some(input) = self.watches.next() => input,
            else => std::future::pending().await,
        }
    }
}
