//! A blocking client for the API server, for objects of any kind.

use std::path::Path;
use std::{future, thread};

use futures::{AsyncBufReadExt, StreamExt};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::Value;
use tokio::runtime::{Builder, Handle};
use tokio::task::JoinHandle;

use super::{Json, ordering};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kind<'a> {
    pub api_version: &'a str,
    pub name: &'a str,
}

pub mod kinds {
    use super::Kind;

    pub const APP_WRAPPER: Kind = Kind::new("mcad.ibm.com/v1beta1", "AppWrapper");
    pub const CLUSTER_QUEUE: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "ClusterQueue");
    pub const CODEFLARE: Kind = Kind::new("workload.codeflare.dev/v1beta2", "AppWrapper");
    pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap");
    pub const DEFINITION: Kind = Kind::new("apiextensions.k8s.io/v1", "CustomResourceDefinition");
    pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment");
    pub const DEVICE_CLASS: Kind = Kind::new("resource.k8s.io/v1", "DeviceClass");
    pub const JOB: Kind = Kind::new("batch/v1", "Job");
    pub const LIMIT_RANGE: Kind = Kind::new("v1", "LimitRange");
    pub const NAMESPACE: Kind = Kind::new("v1", "Namespace");
    pub const NODE: Kind = Kind::new("v1", "Node");
    pub const POD: Kind = Kind::new("v1", "Pod");
    pub const PRIORITY_CLASS: Kind = Kind::new("scheduling.k8s.io/v1", "PriorityClass");
    pub const QUEUE: Kind = Kind::new("muster.dev/v1alpha1", "Queue");
    pub const QUOTA_SUBTREES: [Kind; 2] = [
        Kind::new("ibm.com/v1", "QuotaSubtree"),
        Kind::new("quota.codeflare.dev/v1alpha1", "QuotaSubtree"),
    ];
    pub const RESOURCE_CLAIM: Kind = Kind::new("resource.k8s.io/v1", "ResourceClaim");
    pub const RESOURCE_CLAIM_TEMPLATE: Kind =
        Kind::new("resource.k8s.io/v1", "ResourceClaimTemplate");
    pub const RESOURCE_FLAVOR: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "ResourceFlavor");
    pub const RESOURCE_QUOTA: Kind = Kind::new("v1", "ResourceQuota");
    pub const RESOURCE_SLICE: Kind = Kind::new("resource.k8s.io/v1", "ResourceSlice");
    pub const RUNTIME_CLASS: Kind = Kind::new("node.k8s.io/v1", "RuntimeClass");
    pub const SERVICE: Kind = Kind::new("v1", "Service");
    pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount");
    pub const V1BETA1: Kind = Kind::new("workload.codeflare.dev/v1beta1", "AppWrapper");
    pub const VOLUME: Kind = Kind::new("v1", "PersistentVolume");
    pub const VOLUME_CLAIM: Kind = Kind::new("v1", "PersistentVolumeClaim");
    pub const WORKLOAD_CLASS: Kind = Kind::new("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass");
    pub const WRAPPER: Kind = Kind::new("muster.dev/v1alpha1", "Wrapper");
    pub const YUNIKORN: Kind = Kind::new("yunikorn.apache.org/v1alpha1", "Application");
}

impl<'a> Kind<'a> {
    pub const fn new(api_version: &'a str, name: &'a str) -> Self {
        Self { api_version, name }
    }

    pub fn of(object: &'a Value) -> Self {
        Self::new(object.text("apiVersion"), object.text("kind"))
    }

    pub fn plural(self) -> String {
        self.name.to_lowercase() + if self.name.ends_with('s') { "es" } else { "s" }
    }

    /// The path of its collection. A cluster-scoped kind ignores the namespace.
    pub fn path(self, namespace: &str) -> String {
        use kinds::*;
        let root = if self.api_version == "v1" {
            "api"
        } else {
            "apis"
        };
        let is_kueues = [CLUSTER_QUEUE, RESOURCE_FLAVOR, WORKLOAD_CLASS].contains(&self);
        if is_kueues
            || [
                DEFINITION,
                DEVICE_CLASS,
                NAMESPACE,
                NODE,
                PRIORITY_CLASS,
                QUEUE,
                RESOURCE_SLICE,
                RUNTIME_CLASS,
                VOLUME,
            ]
            .contains(&self)
        {
            return format!("/{root}/{}/{}", self.api_version, self.plural());
        }
        format!(
            "/{root}/{}/namespaces/{namespace}/{}",
            self.api_version,
            self.plural()
        )
    }
}

/// The API server's answer to a request that it did not carry out. The code is 0 if there was no answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

pub struct Api {
    client: Client,
    runtime: Handle,
}

impl Api {
    pub fn connect(kubeconfig: &Path) -> Self {
        let owned = Builder::new_current_thread().enable_all().build().unwrap();
        let runtime = owned.handle().clone();
        thread::spawn(move || owned.block_on(future::pending::<()>()));
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).unwrap();
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
                .await
                .unwrap();
            // The cluster is on loopback, whatever proxy the environment names.
            config.proxy_url = None;
            Client::try_from(config).unwrap()
        });
        Self { client, runtime }
    }

    /// A PATCH is a JSON merge patch.
    pub fn text(&self, method: &str, path: &str, body: &Value) -> Result<String, Refusal> {
        let media = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() {
            Vec::new()
        } else {
            body.to_string().into_bytes()
        };
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header("content-type", media);
        let answer = self.send(request.body(body).unwrap());
        if matches!(answer, Ok(_) | Err(Refusal { code: 404, .. })) {
            ordering::note_answer(method, path, answer.as_deref().ok());
        }
        answer
    }

    /// A list with only the objects' metadata.
    pub(super) fn metadata(&self, path: &str) -> Result<String, Refusal> {
        let media = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        self.send(
            http::Request::get(path)
                .header("accept", media)
                .body(Vec::new())
                .unwrap(),
        )
    }

    fn send(&self, request: http::Request<Vec<u8>>) -> Result<String, Refusal> {
        self.runtime
            .block_on(self.client.request_text(request))
            .map_err(|error| match error {
                kube::Error::Api(status) => Refusal {
                    code: status.code,
                    message: status.message,
                },
                other => Refusal {
                    code: 0,
                    message: other.to_string(),
                },
            })
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.text(method, path, body)
            .map(|text| serde_json::from_str(&text).unwrap())
    }

    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.call(method, path, body) {
            Ok(answer) => answer,
            Err(refusal) => panic!("{method} {path}: {refusal:?}"),
        }
    }

    /// Hands each event of a watch to `take`, until the task is aborted.
    pub fn watch(
        &self,
        path: &str,
        mut take: impl FnMut(Value) + Send + 'static,
    ) -> JoinHandle<()> {
        let (client, request) = (
            self.client.clone(),
            http::Request::get(path).body(Vec::new()).unwrap(),
        );
        self.runtime.spawn(async move {
            let mut lines = Box::pin(client.request_stream(request).await.unwrap().lines());
            while let Some(Ok(line)) = lines.next().await {
                take(serde_json::from_str(&line).unwrap());
            }
        })
    }
}
