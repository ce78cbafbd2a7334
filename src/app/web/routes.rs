//! The addresses. Each page has a twin under `/live`, which sends its `main` element whenever that changes.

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
use muster_api::marks;
use tokio::time::{sleep, timeout};

use super::detail::{Detail, Target};
use super::filter::{Filter, kind_word, parameter};
use super::following::Following;
use super::state::App;
use super::{guard, view};

/// A busy cluster redraws a page no more often than this.
const REST: Duration = Duration::from_millis(250);
/// Ages move on even if nothing else does.
const TICK: Duration = Duration::from_secs(1);
/// `assets/live.js` takes a connection that is silent for several of these to be lost.
const BEAT: Duration = Duration::from_secs(3);
/// How long a page waits for its first reads, before it says that it is loading.
const PATIENCE: Duration = Duration::from_secs(1);

enum Page {
    Overview,
    Work(Filter),
    Wrapper(Following),
    Nowhere,
}

impl Page {
    fn open(app: &Arc<App>, path: &str, query: &str) -> Self {
        match path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>()[..] {
            [] => Self::Overview,
            ["work"] => Self::Work(Filter::read(query)),
            ["work", namespace, kind, name] if [namespace, name].into_iter().all(marks::is_plain_name) => {
                let Some(dialect) = app.dialects.iter().find(|one| kind_word(one.names()) == kind).cloned() else {
                    return Self::Nowhere;
                };
                let target =
                    Target { dialect, namespace: namespace.into(), name: name.into(), log: parameter(query, "log") };
                Self::Wrapper(Following::start(app.clone(), target))
            }
            _ => Self::Nowhere,
        }
    }

    fn title(&self) -> String {
        match self {
            Self::Overview => "Overview".into(),
            Self::Work(_) => "Work".into(),
            Self::Wrapper(following) => following.detail.borrow().target.name.clone(),
            Self::Nowhere => "No such page".into(),
        }
    }

    /// So that a page which takes only a moment to read never appears half empty.
    async fn settle(&mut self) {
        if let Self::Wrapper(following) = self {
            _ = timeout(PATIENCE, following.detail.wait_for(Detail::is_read)).await;
        }
    }

    fn main(&self, app: &App) -> Markup {
        let (store, now) = (app.store.borrow(), jiff::Timestamp::now().into());
        match self {
            Self::Overview => view::overview(&store, now),
            Self::Work(filter) => view::work(&store, filter, now),
            Self::Wrapper(following) => view::wrapper(&store, &following.detail.borrow(), now),
            Self::Nowhere => view::nowhere(),
        }
    }

    async fn changed(&mut self, app: &App) {
        _ = match self {
            Self::Wrapper(following) => following.detail.changed().await,
            _ => app.store.subscribe().changed().await,
        };
    }
}

async fn page(State(app): State<Arc<App>>, uri: Uri) -> impl IntoResponse {
    let mut page = Page::open(&app, uri.path(), uri.query().unwrap_or_default());
    page.settle().await;
    let status = if matches!(page, Page::Nowhere) { StatusCode::NOT_FOUND } else { StatusCode::OK };
    (status, Html(view::frame(&page.title(), uri.path(), &app.cluster, page.main(&app)).into_string()))
}

async fn live(State(app): State<Arc<App>>, uri: Uri) -> impl IntoResponse {
    let mut page = Page::open(&app, uri.path().trim_start_matches("/live"), uri.query().unwrap_or_default());
    page.settle().await;
    let changes = stream::unfold((app, page, String::new()), async |(app, mut page, sent)| {
        loop {
            if !sent.is_empty() {
                _ = tokio::join!(sleep(REST), timeout(TICK, page.changed(&app)));
            }
            let main = page.main(&app).into_string();
            if main != sent {
                // As JSON, since the line ends in a log would otherwise be the stream's own.
                let event = Event::default().retry(TICK).data(serde_json::Value::from(main.as_str()).to_string());
                return Some((event, (app, page, main)));
            }
        }
    });
    Sse::new(changes.map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::new().interval(BEAT).event(Event::default().event("beat").data(".")))
}

pub fn router(app: Arc<App>) -> Router {
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/style.css", asset("text/css; charset=utf-8", include_str!("assets/style.css")))
        .route("/live.js", asset("text/javascript; charset=utf-8", include_str!("assets/live.js")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/live", get(live))
        .route("/live/{*page}", get(live))
        .fallback(get(page))
        .layer(middleware::from_fn(guard::guard))
        .with_state(app)
}
