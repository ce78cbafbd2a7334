//! The kinds whose schemas the binary has, and the check of an object's kind against them.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1 as networking;
use k8s_openapi::api::policy::v1 as policy;
use k8s_openapi::api::rbac::v1 as rbac;
use muster_api::GroupKind;
use muster_workload::item::AllowedKinds;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

use super::error::{ManifestError, Problem};
use super::{Cursor, nearest};

struct Known {
    api_version: String,
    kind: GroupKind,
    schema: Value,
}

pub struct Kinds {
    known: Vec<Known>,
    /// Kubernetes' own types, by the names in `$ref`.
    pub(super) definitions: Map<String, Value>,
}

fn built_in<Kind: k8s_openapi::Resource + JsonSchema>(generator: &mut SchemaGenerator) -> Known {
    let schema = generator.subschema_for::<Kind>().to_value();
    Known {
        api_version: Kind::API_VERSION.into(),
        kind: GroupKind::fixed(Kind::GROUP, Kind::KIND),
        schema,
    }
}

impl Kinds {
    /// The kinds of these CRDs, and the built-in kinds that batch work commonly has.
    pub fn new(crds: &[Value]) -> Self {
        let mut generator = SchemaGenerator::default();
        let built_in = [
            built_in::<core::Pod>,
            built_in::<core::Service>,
            built_in::<core::ConfigMap>,
            built_in::<core::Secret>,
            built_in::<core::PersistentVolumeClaim>,
            built_in::<core::ServiceAccount>,
            built_in::<apps::Deployment>,
            built_in::<apps::StatefulSet>,
            built_in::<apps::ReplicaSet>,
            built_in::<batch::Job>,
            built_in::<networking::Ingress>,
            built_in::<policy::PodDisruptionBudget>,
            built_in::<rbac::Role>,
            built_in::<rbac::RoleBinding>,
        ];
        let mut known = Vec::from(built_in.map(|make| make(&mut generator)));
        for spec in crds.iter().map(|crd| &crd["spec"]) {
            for version in spec["versions"].as_array().into_iter().flatten() {
                let [group, name, kind] =
                    [&spec["group"], &version["name"], &spec["names"]["kind"]]
                        .map(|text| text.as_str().unwrap_or_default());
                let (api_version, schema) = (
                    format!("{group}/{name}"),
                    version["schema"]["openAPIV3Schema"].clone(),
                );
                known.push(Known {
                    kind: GroupKind::of(&api_version, kind),
                    api_version,
                    schema,
                });
            }
        }
        Self {
            known,
            definitions: generator.take_definitions(false),
        }
    }

    /// `None` for a kind that may well exist, but whose schema is not here.
    pub(super) fn schema(
        &self,
        cursor: &Cursor,
        api_version: &str,
        name: &str,
    ) -> Result<Option<&Value>, ManifestError> {
        let kind = GroupKind::of(api_version, name);
        if let Some(known) = self
            .known
            .iter()
            .find(|known| known.api_version == api_version && known.kind == kind)
        {
            return Ok(Some(&known.schema));
        }
        let unknown = |field, meant: Option<&str>| {
            let (api_version, kind, meant) =
                (api_version.into(), name.into(), meant.map(Into::into));
            Err(cursor.at(field).error(Problem::UnknownKind {
                api_version,
                kind,
                meant,
            }))
        };
        let allowed = AllowedKinds::default();
        let all = allowed
            .iter()
            .map(|resource| &resource.kind)
            .chain(self.known.iter().map(|known| &known.kind));
        let siblings = Vec::from_iter(
            all.filter(|other| other.group == kind.group)
                .map(|other| other.kind.as_str()),
        );
        let namesakes = self.known.iter().filter(|known| known.kind.kind == name);
        let versions = || namesakes.clone().map(|known| known.api_version.as_str());
        let in_group = namesakes
            .clone()
            .find(|known| known.kind == kind)
            .map(|known| known.api_version.as_str());
        // A group without a dot is Kubernetes' own, so it has no other kind of a name that is known here.
        let meant = in_group.or_else(|| nearest::among(api_version, versions()));
        if let Some(meant) =
            meant.or_else(|| versions().next().filter(|_| !kind.group.contains('.')))
        {
            return unknown("apiVersion", Some(meant));
        }
        match nearest::among(name, siblings).filter(|meant| *meant != name) {
            Some(meant) => unknown("kind", Some(meant)),
            None if kind.group == muster_api::GROUP => unknown("kind", None),
            None => Ok(None),
        }
    }
}
