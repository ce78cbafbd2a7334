//! The pods of a piece of work, and their logs.

use futures::{AsyncBufReadExt, AsyncReadExt, StreamExt, stream};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::Client;
use kube::api::{Api, LogParams};
use muster_api::{labels, names};
use muster_engine::{Collection, Request};
use muster_workload::view::Raw;

use super::Session;
use crate::app::api_error::ApiError;
use crate::app::report::{Kind, Work};

/// The end of the log of a pod that failed, which the controller kept before it removed the pod for a retry.
pub struct SavedLog {
    pub pod: String,
    pub attempt: String,
    pub text: String,
}

impl Session {
    /// The pods of the work, oldest first.
    pub async fn pods(&self, work: &Work) -> Result<Vec<Raw>, ApiError> {
        let (all, theirs) = (Collection::all("v1", "pods"), work.pod_selector());
        let mut pods = self
            .list(
                &all,
                &work.object.meta.namespace,
                &[("labelSelector", &theirs)],
            )
            .await?;
        pods.sort_by_key(|pod| pod.meta.created);
        Ok(pods)
    }

    /// Like `pods`, with the gated pods of plain work. No label selects those, so this lists the whole namespace.
    pub async fn pods_with_gated(&self, work: &Work) -> Result<Vec<Raw>, ApiError> {
        if work.plain.is_none() {
            return self.pods(work).await;
        }
        let all = Collection::all("v1", "pods");
        let mut pods = self.list(&all, &work.object.meta.namespace, &[]).await?;
        pods.retain(|pod| work.has_part(Kind::POD, pod));
        pods.sort_by_key(|pod| pod.meta.created);
        Ok(pods)
    }

    /// The saved logs of the work, and of its items that are wrappers.
    pub async fn saved_logs(&self, work: &Work) -> Result<Vec<SavedLog>, ApiError> {
        let (meta, mut logs) = (&work.object.meta, Vec::new());
        let uids = Vec::from_iter(
            work.inner_uids()
                .chain([meta.uid.as_str()])
                .filter(|uid| names::is_plain_name(uid)),
        );
        for uid in uids {
            let path = Collection::all("v1", "secrets")
                .object_path(&meta.namespace, &names::saved_log_name(uid));
            let secret: Secret = match self.call(Request::get(path)).await {
                Err(error) if error.code == Some(404) => continue,
                secret => secret?,
            };
            let notes = secret.metadata.annotations.unwrap_or_default();
            let [pod, attempt] = [labels::POD, labels::ATTEMPT]
                .map(|key| notes.get(key).cloned().unwrap_or_default());
            let bytes = secret
                .data
                .unwrap_or_default()
                .remove(labels::SAVED_LOG_KEY)
                .unwrap_or_default()
                .0;
            logs.push(SavedLog {
                pod,
                attempt,
                text: String::from_utf8_lossy(&bytes).into_owned(),
            });
        }
        Ok(logs)
    }
}

/// Streams a log's lines, without line endings. A line of more than `longest` bytes is split.
pub async fn log_lines(
    client: &Client,
    (namespace, pod): (&str, &str),
    options: &LogParams,
    longest: u64,
) -> Result<stream::BoxStream<'static, Result<String, ApiError>>, ApiError> {
    let log = Api::<Pod>::namespaced(client.clone(), namespace)
        .log_stream(pod, options)
        .await;
    let lines = stream::try_unfold(
        Box::pin(log.map_err(|cause| ApiError::of(&cause))?),
        move |mut log| async move {
            let mut line = Vec::new();
            let length = (&mut log)
                .take(longest)
                .read_until(b'\n', &mut line)
                .await
                .map_err(|cause| ApiError::of(&cause))?;
            tokio::task::coop::consume_budget().await;
            Ok((length > 0).then(|| {
                (
                    String::from_utf8_lossy(&line)
                        .trim_end_matches(['\r', '\n'])
                        .to_owned(),
                    log,
                )
            }))
        },
    );
    Ok(lines.boxed())
}
