//! Single requests to the API server. Each is tried once and has a deadline; the caller decides on retries.

use std::error::Error;
use std::time::Duration;

use http::header::{CONTENT_TYPE, WARNING};
use kube::Client;
use kube::core::Status;
use muster_api::GroupKind;
use muster_engine::{Reply, Request, Served};
use tokio::time::timeout;

use crate::app::api_error::{ApiError, explain};

/// Longer than the API server's own limit, so that a request which is given up can no longer be carried out.
const DEADLINE: Duration = Duration::from_secs(65);
const DISCOVERY_DEADLINE: Duration = Duration::from_secs(15);

async fn exchange(client: &Client, request: Request) -> Result<Reply, Box<dyn Error>> {
    let head = http::Request::builder()
        .method(request.method)
        .uri(request.path)
        .header(CONTENT_TYPE, request.content_type);
    let (head, body) = client
        .send(head.body(request.body.into_bytes().into())?)
        .await?
        .into_parts();
    // A pod's log need not be UTF-8.
    let body = String::from_utf8(body.collect_bytes().await?.into())
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    if !head.status.is_success() {
        let message = serde_json::from_str::<Status>(&body)
            .map_or_else(|_| body.trim().to_owned(), |status| status.message);
        return Ok(Reply::Refused {
            code: head.status.as_u16(),
            message,
        });
    }
    // A warning is `299 - "text"`, with the text quoted as JSON quotes it.
    let text = |header: &http::HeaderValue| {
        serde_json::from_str(header.to_str().ok()?.splitn(3, ' ').nth(2)?).ok()
    };
    Ok(Reply::Done {
        body,
        warnings: head
            .headers
            .get_all(WARNING)
            .iter()
            .filter_map(text)
            .collect(),
    })
}

pub async fn send(client: &Client, request: Request) -> Reply {
    match timeout(DEADLINE, exchange(client, request)).await {
        Ok(reply) => reply.unwrap_or_else(|error| Reply::Lost(explain(&*error))),
        Err(_) => Reply::Lost(ApiError::timeout(DEADLINE).message),
    }
}

/// Like `send`, for a caller that is not the engine. Returns the body, and the API server's warnings.
pub async fn try_send(
    client: &Client,
    request: Request,
) -> Result<(String, Vec<String>), ApiError> {
    match send(client, request).await {
        Reply::Done { body, warnings } => Ok((body, warnings)),
        Reply::Refused { code, message } => Err(ApiError {
            code: Some(code),
            message,
        }),
        Reply::Lost(message) => Err(ApiError {
            code: None,
            message,
        }),
    }
}

/// Finds the most preferred API version that has the kind.
async fn look_up(client: &Client, kind: &GroupKind) -> kube::Result<Option<Served>> {
    let lists = if kind.group.is_empty() {
        vec![client.list_core_api_resources("v1").await?]
    } else {
        let groups = client.list_api_groups().await?.groups;
        let versions = groups
            .iter()
            .filter(|group| group.name == kind.group)
            .flat_map(|group| &group.versions);
        futures::future::try_join_all(
            versions.map(|version| client.list_api_group_resources(&version.group_version)),
        )
        .await?
    };
    Ok(lists.into_iter().find_map(|list| {
        let resource = list
            .resources
            .into_iter()
            .find(|resource| resource.kind == kind.kind && !resource.name.contains('/'))?;
        Some(Served {
            api_version: list.group_version,
            plural: resource.name.into(),
            namespaced: resource.namespaced,
        })
    }))
}

pub async fn discover(client: &Client, kind: &GroupKind) -> Result<Option<Served>, ApiError> {
    timeout(DISCOVERY_DEADLINE, look_up(client, kind))
        .await
        .map_err(|error| ApiError::of(&error))?
        .map_err(|error| ApiError::of(&error))
}
