//! The requests of an install. Objects are JSON, and an error names its object.

use std::time::Duration;

use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams,
};
use muster_api::crd::is_established;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::app::api_error::within;
use crate::app::cli::error::InstallError;
use crate::app::client::{ConnectError, Connection};
use crate::app::install::{KINDS, MANAGED_BY};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Cluster(kube::Client);

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

/// Such as `RoleBinding team-a/muster-work`. No two objects of an install share one.
pub fn title(object: &Value) -> String {
    match text(object, "/metadata/namespace") {
        "" => format!("{} {}", text(object, "/kind"), name(object)),
        namespace => format!("{} {namespace}/{}", text(object, "/kind"), name(object)),
    }
}

async fn ask<T>(
    verb: &'static str,
    object: &Value,
    call: impl Future<Output = kube::Result<T>>,
) -> Result<T, InstallError> {
    within(TIMEOUT, call)
        .await
        .map_err(|cause| InstallError::Request {
            verb,
            object: title(object).trim_end().into(),
            cause,
        })
}

impl Cluster {
    pub async fn connect(connection: &Connection) -> Result<Self, ConnectError> {
        Ok(Self(connection.configure()?.connect().await?.0))
    }

    fn api(&self, object: &Value) -> Api<DynamicObject> {
        let version = text(object, "/apiVersion");
        let (group, version) = version.split_once('/').unwrap_or(("", version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(
            group,
            version,
            text(object, "/kind"),
        ));
        match text(object, "/metadata/namespace") {
            "" => Api::all_with(self.0.clone(), &resource),
            namespace => Api::namespaced_with(self.0.clone(), namespace, &resource),
        }
    }

    /// The cluster's object of this kind and name.
    pub async fn live(&self, object: &Value) -> Result<Option<Value>, InstallError> {
        Ok(ask("get", object, self.api(object).get_opt(name(object)))
            .await?
            .map(|live| json!(live)))
    }

    pub async fn apply(&self, object: &Value) -> Result<(), InstallError> {
        let (api, parameters) = (self.api(object), PatchParams::apply(MANAGED_BY.1).force());
        ask(
            "apply",
            object,
            api.patch(name(object), &parameters, &Patch::Apply(object)),
        )
        .await
        .map(drop)
    }

    pub async fn delete(&self, object: &Value) -> Result<(), InstallError> {
        ask(
            "delete",
            object,
            self.api(object)
                .delete(name(object), &DeleteParams::background()),
        )
        .await
        .map(drop)
    }

    /// The objects that earlier installs made, in the order in which to remove them.
    pub async fn installed(&self) -> Result<Vec<Value>, InstallError> {
        let (mut found, own) = (
            Vec::new(),
            ListParams::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1)),
        );
        for (version, kind) in KINDS {
            let any = json!({"apiVersion": version, "kind": kind});
            let list = ask("list", &any, self.api(&any).list(&own)).await?;
            found.extend(
                list.iter().map(
                    |one| json!({"apiVersion": version, "kind": kind, "metadata": one.metadata}),
                ),
            );
        }
        Ok(found)
    }

    /// Reads the object until it is as wanted or time is up, and returns what was read last.
    async fn poll(
        &self,
        object: &Value,
        deadline: Instant,
        is_wanted: fn(&Value) -> bool,
    ) -> Result<Value, InstallError> {
        loop {
            let live = self.live(object).await?.unwrap_or_default();
            if is_wanted(&live) || Instant::now() > deadline {
                return Ok(live);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn until_established(&self, definition: &Value) -> Result<(), InstallError> {
        let live = self
            .poll(definition, Instant::now() + TIMEOUT, is_established)
            .await?;
        if is_established(&live) {
            return Ok(());
        }
        Err(InstallError::NotEstablished {
            definition: title(definition),
            conditions: live["status"]["conditions"].to_string(),
        })
    }

    /// Waits until kube-controller-manager has type-checked the admission policies among these objects.
    ///
    /// It writes their status by name, seconds after a change. If a policy is deleted and made again meanwhile, the new
    /// one gets an `observedGeneration` above its generation for good, and `helm --wait` never takes it for ready.
    /// A policy is enforced without that status, so it is no error if none comes.
    pub async fn until_policies_are_checked(&self, objects: &[Value]) -> Result<(), InstallError> {
        let deadline = Instant::now() + TIMEOUT;
        for policy in objects
            .iter()
            .filter(|object| object["kind"] == "ValidatingAdmissionPolicy")
        {
            self.poll(policy, deadline, is_checked).await?;
        }
        Ok(())
    }
}

/// Also true of a policy that is gone.
fn is_checked(policy: &Value) -> bool {
    policy["metadata"]["generation"].as_u64() <= policy["status"]["observedGeneration"].as_u64()
}
