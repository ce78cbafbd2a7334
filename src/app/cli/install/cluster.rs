//! The requests of an install or an uninstall. Objects are JSON, and an error names its object.

use std::time::Duration;

use kube::api::{
    Api, ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch,
    PatchParams, PostParams,
};
use muster_api::GroupKind;
use muster_api::crd::is_established;
use muster_engine::admission_policy::plain::{GROUP, MUTATING_VERSIONS};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::app::api_error::within;
use crate::app::cli::error::{CommandError, InstallError};
use crate::app::cli::output::say;
use crate::app::client::Connection;
use crate::app::install::{KINDS, MANAGED_BY, MUTATING_KINDS, NAME};

const TIMEOUT: Duration = Duration::from_secs(60);
const PAGE: u32 = 500;

pub struct Cluster(kube::Client);

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub fn manager(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][MANAGED_BY.0].as_str()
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

/// Takes a version such as `v1.29.4-eks-1a2b3c`.
fn is_too_old(version: &str) -> bool {
    let minor = version
        .strip_prefix("v1.")
        .and_then(|rest| rest.split('.').next());
    minor
        .and_then(|minor| minor.parse::<u32>().ok())
        .is_some_and(|minor| minor < 30)
}

impl Cluster {
    /// Connects, unless a Helm release has the objects.
    pub async fn connect(connection: &Connection) -> Result<Self, CommandError> {
        let (client, version) = connection.configure()?.connect().await?;
        if is_too_old(&version) {
            return Err(InstallError::OldKubernetes(version).into());
        }
        let cluster = Self(client);
        let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": NAME}});
        if cluster
            .live(&role)
            .await?
            .is_some_and(|live| manager(&live) == Some("Helm"))
        {
            return Err(InstallError::OwnedByHelm.into());
        }
        Ok(cluster)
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

    /// Deletes the objects, and says so.
    pub async fn remove(&self, objects: &[Value]) -> Result<(), CommandError> {
        for object in objects {
            let (api, parameters) = (self.api(object), DeleteParams::background());
            ask("delete", object, api.delete(name(object), &parameters)).await?;
            say(&format!("deleted {}", title(object)))?;
        }
        Ok(())
    }

    /// Sends a JSON patch that fails if the object was replaced. It has the controller's field manager, whose edits it
    /// undoes.
    pub async fn patch(
        &self,
        object: &Value,
        subresource: Option<&str>,
        operations: impl IntoIterator<Item = Value>,
    ) -> Result<(), InstallError> {
        let is_same =
            json!({"op": "test", "path": "/metadata/uid", "value": object["metadata"]["uid"]});
        let operations = Value::from_iter([is_same].into_iter().chain(operations));
        let (api, name) = (self.api(object), name(object));
        let parameters = PatchParams {
            field_manager: Some(NAME.into()),
            ..PatchParams::default()
        };
        let call = async {
            let patch = Patch::<()>::Json(
                serde_json::from_value(operations).map_err(kube::Error::SerdeError)?,
            );
            match subresource {
                Some(subresource) => {
                    api.patch_subresource(subresource, name, &parameters, &patch)
                        .await
                }
                None => api.patch(name, &parameters, &patch).await,
            }
        };
        ask("change", object, call).await.map(drop)
    }

    /// What the API server would store for this object. Nothing is created.
    pub async fn try_out(&self, object: &Value) -> Result<Value, InstallError> {
        let parameters = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let call = async {
            let body = serde_json::from_value(object.clone()).map_err(kube::Error::SerdeError)?;
            self.api(object).create(&parameters, &body).await
        };
        Ok(json!(ask("try out", object, call).await?))
    }

    /// A version in which the cluster serves this kind, such as `batch/v1`.
    async fn version_of(&self, kind: &GroupKind) -> Result<Option<String>, InstallError> {
        if kind.group.is_empty() {
            return Ok(Some("v1".into()));
        }
        let groups = ask(
            "discover",
            &json!({"kind": kind.kind}),
            self.0.list_api_groups(),
        )
        .await?
        .groups;
        let group = groups.into_iter().filter(|group| group.name == kind.group);
        for version in group.flat_map(|group| group.versions) {
            if self.serves(&version.group_version, &kind.kind).await? {
                return Ok(Some(version.group_version));
            }
        }
        Ok(None)
    }

    /// The objects of a kind in all namespaces.
    pub async fn list_if_served(
        &self,
        kind: &GroupKind,
        filter: ListParams,
    ) -> Result<Vec<Value>, InstallError> {
        let Some(version) = self.version_of(kind).await? else {
            return Ok(Vec::new());
        };
        let any = json!({"apiVersion": version, "kind": kind.kind});
        let (mut found, mut page) = (Vec::new(), filter.limit(PAGE));
        loop {
            let list = ask("list", &any, self.api(&any).list(&page)).await?;
            for mut one in list.items {
                one.metadata.managed_fields = None;
                let mut one = json!(one);
                (one["apiVersion"], one["kind"]) = (any["apiVersion"].clone(), any["kind"].clone());
                found.push(one);
            }
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(found);
            }
        }
    }

    /// Whether the cluster serves this kind in this version, such as `batch/v1`.
    async fn serves(&self, version: &str, kind: &str) -> Result<bool, InstallError> {
        let resources = async {
            match self.0.list_api_group_resources(version).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Ok(Vec::new()),
                list => list.map(|list| list.resources),
            }
        };
        let resources = ask("discover", &json!({"kind": kind}), resources).await?;
        Ok(resources.iter().any(|resource| resource.kind == kind))
    }

    /// The version in which the cluster serves mutating admission policies.
    pub async fn mutating_version(&self) -> Result<Option<&'static str>, InstallError> {
        for version in MUTATING_VERSIONS {
            if self
                .serves(&format!("{GROUP}/{version}"), "MutatingAdmissionPolicy")
                .await?
            {
                return Ok(Some(version));
            }
        }
        Ok(None)
    }

    /// The objects that earlier installs made, in the order in which to remove them.
    pub async fn installed(&self) -> Result<Vec<Value>, InstallError> {
        let (mut found, own) = (
            Vec::new(),
            ListParams::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1)),
        );
        let mutating = self
            .mutating_version()
            .await?
            .map(|version| format!("{GROUP}/{version}"));
        let mutating = mutating
            .iter()
            .flat_map(|version| MUTATING_KINDS.map(|kind| (version.as_str(), kind)));
        for (version, kind) in KINDS.into_iter().chain(mutating) {
            let any = json!({"apiVersion": version, "kind": kind});
            let list = ask("list", &any, self.api(&any).list_metadata(&own)).await?;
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

#[cfg(test)]
mod tests {
    use super::is_too_old;

    #[test]
    fn kubernetes_is_too_old_before_1_30() {
        let versions = [
            "v1.9.11",
            "v1.29.4-eks-1a2b3c",
            "v1.30.0",
            "v1.100.1",
            "v2.0.0",
            "",
        ];
        assert_eq!(
            versions.map(is_too_old),
            [true, true, false, false, false, false]
        );
    }
}
