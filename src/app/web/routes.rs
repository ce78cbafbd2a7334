//! The routes. Each page also has an event stream under `/live`, which sends its `main` element whenever that changes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use axum::{Router, middleware};
use futures::{StreamExt, stream};
use maud::Markup;
use muster_api::{WrapperSpec, names};
use tokio::time::{sleep, timeout};

use super::detail::{Detail, Target};
use super::detail_watch::DetailWatch;
use super::filter::{Filter, parameter};
use super::state::Dashboard;
use super::{security, view};
use crate::app::report::Kind;

/// A busy cluster redraws a page no more often than this.
const MIN_REDRAW_INTERVAL: Duration = Duration::from_millis(250);
/// A page is redrawn at least this often, since the ages on it change.
const TICK: Duration = Duration::from_secs(1);
/// `assets/live.js` takes a connection that is silent for several of these to be lost.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(3);
/// How long a page waits for its first reads, before it says that it is loading.
const FIRST_READ_TIMEOUT: Duration = Duration::from_secs(1);

enum Page {
    Overview,
    Work(Filter),
    Plan(Filter),
    /// With the chosen resource.
    Usage(Filter, String),
    Wrapper(DetailWatch),
    NotFound,
}

impl Page {
    fn open(dashboard: &Arc<Dashboard>, path: &str, query: &str) -> Self {
        match path
            .split('/')
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()[..]
        {
            [] => Self::Overview,
            ["work"] => Self::Work(Filter::read(query)),
            ["plan"] => Self::Plan(Filter::read(query)),
            ["usage"] => Self::Usage(Filter::read(query), parameter(query, "resource")),
            ["work", namespace, kind, name]
                if [namespace, name].into_iter().all(names::is_plain_name) =>
            {
                let plain = Kind::plain().find(|plain| plain.resource() == kind);
                let stored =
                    plain.map_or(kind.into(), |_| Kind::of(&WrapperSpec::NAMES).resource());
                let mut dialects = dashboard.dialects.iter();
                let Some(dialect) = dialects
                    .find(|one| Kind::of(one.names()).resource() == stored)
                    .cloned()
                else {
                    return Self::NotFound;
                };
                let target = Target {
                    kind: plain.unwrap_or(Kind::of(dialect.names())),
                    dialect,
                    namespace: namespace.into(),
                    name: name.into(),
                    log: parameter(query, "log"),
                };
                Self::Wrapper(DetailWatch::start(dashboard.clone(), target))
            }
            _ => Self::NotFound,
        }
    }

    fn title(&self) -> String {
        match self {
            Self::Overview => "Overview".into(),
            Self::Work(_) => "Work".into(),
            Self::Plan(_) => "Plan".into(),
            Self::Usage(..) => "Usage".into(),
            Self::Wrapper(detail_watch) => detail_watch.detail.borrow().title(),
            Self::NotFound => "No such page".into(),
        }
    }

    /// Waits briefly for the first reads, so that a page which loads quickly never appears half empty.
    async fn settle(&mut self) {
        if let Self::Wrapper(detail_watch) = self {
            _ = timeout(
                FIRST_READ_TIMEOUT,
                detail_watch.detail.wait_for(Detail::is_read),
            )
            .await;
        }
    }

    fn main(&self, dashboard: &Dashboard) -> Markup {
        let (store, now) = (dashboard.store.borrow(), jiff::Timestamp::now().into());
        match self {
            Self::Overview => view::overview(&store, now),
            Self::Work(filter) => view::work(&store, filter, now),
            Self::Plan(filter) => view::plan(&store, filter, now),
            Self::Usage(filter, resource) => view::usage(&store, filter, resource, now),
            Self::Wrapper(detail_watch) => {
                view::wrapper(&store, &detail_watch.detail.borrow(), now)
            }
            Self::NotFound => view::not_found(),
        }
    }

    async fn changed(&mut self, dashboard: &Dashboard) {
        _ = match self {
            Self::Wrapper(detail_watch) => detail_watch.detail.changed().await,
            _ => dashboard.store.subscribe().changed().await,
        };
    }
}

async fn page(State(dashboard): State<Arc<Dashboard>>, uri: Uri) -> impl IntoResponse {
    let mut page = Page::open(&dashboard, uri.path(), uri.query().unwrap_or_default());
    page.settle().await;
    let status = if matches!(page, Page::NotFound) {
        StatusCode::NOT_FOUND
    } else {
        StatusCode::OK
    };
    (
        status,
        Html(
            view::frame(
                &page.title(),
                uri.path(),
                &dashboard.cluster,
                page.main(&dashboard),
            )
            .into_string(),
        ),
    )
}

async fn live(State(dashboard): State<Arc<Dashboard>>, uri: Uri) -> impl IntoResponse {
    let mut page = Page::open(
        &dashboard,
        uri.path().trim_start_matches("/live"),
        uri.query().unwrap_or_default(),
    );
    page.settle().await;
    let changes = stream::unfold(
        (dashboard, page, String::new()),
        async |(dashboard, mut page, sent)| {
            loop {
                if !sent.is_empty() {
                    _ = tokio::join!(
                        sleep(MIN_REDRAW_INTERVAL),
                        timeout(TICK, page.changed(&dashboard))
                    );
                }
                let main = page.main(&dashboard).into_string();
                if main != sent {
                    // The page is sent as a JSON string, since line endings in a log would otherwise break the event
                    // stream.
                    let event = Event::default()
                        .retry(TICK)
                        .data(serde_json::Value::from(main.as_str()).to_string());
                    return Some((event, (dashboard, page, main)));
                }
            }
        },
    );
    Sse::new(changes.map(Ok::<_, Infallible>)).keep_alive(
        KeepAlive::new()
            .interval(KEEP_ALIVE_INTERVAL)
            .event(Event::default().event("beat").data(".")),
    )
}

pub fn router(dashboard: Arc<Dashboard>) -> Router {
    let asset = |kind: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, kind)], text))
    };
    Router::new()
        .route(
            "/style.css",
            asset("text/css; charset=utf-8", include_str!("assets/style.css")),
        )
        .route(
            "/live.js",
            asset(
                "text/javascript; charset=utf-8",
                include_str!("assets/live.js"),
            ),
        )
        .route(
            "/icon.svg",
            asset("image/svg+xml", include_str!("assets/icon.svg")),
        )
        .route("/live", get(live))
        .route("/live/{*page}", get(live))
        .fallback(get(page))
        .layer(middleware::from_fn(security::guard))
        .with_state(dashboard)
}
