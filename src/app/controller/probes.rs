//! `/healthz`, `/readyz`, `/metrics` and `/watches`.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use muster_api::Time;
use muster_engine::{Engine, NotReady};
use tokio::sync::{mpsc, oneshot, watch};

use super::heartbeat::{Heartbeat, Stalled};
use super::lease::{Contact, RENEW_DEADLINE};

/// A request that only the engine's thread can answer.
pub enum Scrape {
    Metrics(oneshot::Sender<String>),
    Watches(oneshot::Sender<String>),
}

impl Scrape {
    pub fn answer(self, engine: &Engine, now: Time) {
        match self {
            Self::Metrics(reply) => drop(engine.render_metrics(now).map(|text| reply.send(text))),
            Self::Watches(reply) => drop(reply.send(engine.watch_progress().to_string())),
        }
    }
}

#[derive(Clone)]
pub struct Probes {
    pub heartbeat: watch::Receiver<Heartbeat>,
    /// `None` if there is no election.
    pub contact: Option<watch::Receiver<Contact>>,
    pub scrapes: mpsc::Sender<Scrape>,
}

#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error(transparent)]
    Stalled(#[from] Stalled),
    #[error("the API server has not answered for {} s", .0.as_secs())]
    NoContact(Duration),
    #[error("it is taking over, and has yet to go through the wrappers")]
    TakingOver,
    #[error(transparent)]
    NotReady(#[from] NotReady),
}

fn answer(result: Result<(), ProbeError>) -> (StatusCode, String) {
    result.map_or_else(
        |cause| (StatusCode::SERVICE_UNAVAILABLE, format!("{cause}\n")),
        |()| (StatusCode::OK, "ok\n".into()),
    )
}

/// The liveness probe. It fails only for what a restart would fix.
async fn health(State(probes): State<Probes>) -> impl IntoResponse {
    answer(probes.heartbeat.borrow().check_alive().map_err(Into::into))
}

/// Whether this replica leads, or stands by with its caches filled.
async fn readiness(State(probes): State<Probes>) -> impl IntoResponse {
    answer(probes.check_ready())
}

async fn metrics(State(probes): State<Probes>) -> Result<impl IntoResponse, StatusCode> {
    let text = probes.ask(Scrape::Metrics).await?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    ))
}

async fn watches(State(probes): State<Probes>) -> Result<impl IntoResponse, StatusCode> {
    Ok((
        [(header::CONTENT_TYPE, "application/json")],
        probes.ask(Scrape::Watches).await?,
    ))
}

impl Probes {
    fn check_ready(&self) -> Result<(), ProbeError> {
        let contact = self.contact.as_ref().map(|contact| *contact.borrow());
        let silence = contact.map(|contact| contact.at.elapsed());
        if let Some(silence) = silence.filter(|silence| *silence > RENEW_DEADLINE) {
            return Err(ProbeError::NoContact(silence));
        }
        let heartbeat = self.heartbeat.borrow();
        heartbeat.readiness.clone()?;
        // On a large cluster, a new leader needs seconds before it can admit anything.
        if !heartbeat.is_leading && !contact.is_some_and(|contact| contact.has_stood_by) {
            return Err(ProbeError::TakingOver);
        }
        Ok(heartbeat.check_alive()?)
    }

    async fn ask(
        &self,
        question: fn(oneshot::Sender<String>) -> Scrape,
    ) -> Result<String, StatusCode> {
        let (reply, text) = oneshot::channel();
        _ = self.scrapes.send(question(reply)).await;
        text.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
    }

    pub fn router(self) -> Router {
        let routes = Router::new()
            .route("/healthz", get(health))
            .route("/readyz", get(readiness));
        routes
            .route("/metrics", get(metrics))
            .route("/watches", get(watches))
            .with_state(self)
    }
}
