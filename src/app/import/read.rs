//! Picks Kueue's objects out of manifests, and reads them.

use std::collections::BTreeMap;

use muster_api::QueueAlias;
use muster_api::names::quoted;
use serde::de::DeserializeOwned;

use super::checks;
use super::error::{Fault, ImportError};
use super::notes::Notes;
use super::wire::{
    AdmissionCheck, ClusterQueue, Cohort, GROUP, Head, Kind, LocalQueue, ProvisioningRequestConfig,
    ResourceFlavor, Topology, WithSpec, WorkloadPriorityClass,
};
use crate::app::manifest::{Cursor, Object};

/// The fields beside `spec` that hold no setting.
const NO_SETTINGS: [&str; 5] = ["apiVersion", "kind", "metadata", "status", "description"];
/// A field that has been renamed: its kind, its old and its new name, and the version that has the old one.
const RENAMED: [(Kind, &str, &str, &str); 2] = [
    (Kind::ClusterQueue, "cohort", "cohortName", "v1beta1"),
    (Kind::Cohort, "parent", "parentName", "v1alpha1"),
];

/// Kueue's objects by name.
#[derive(Default)]
pub struct KueueObjects {
    pub(super) cohorts: BTreeMap<String, Cohort>,
    pub(super) cluster_queues: BTreeMap<String, ClusterQueue>,
    pub(super) local_queues: BTreeMap<QueueAlias, LocalQueue>,
    pub(super) flavors: BTreeMap<String, ResourceFlavor>,
    pub(super) priorities: BTreeMap<String, WorkloadPriorityClass>,
    pub(super) topologies: BTreeMap<String, Topology>,
    pub(super) admission_checks: BTreeMap<String, AdmissionCheck>,
    pub(super) provisioning: BTreeMap<String, ProvisioningRequestConfig>,
    pub(super) notes: Notes,
}

/// One object, while it is read.
struct Reading<'a> {
    cursor: &'a Cursor<'a>,
    title: String,
    notes: &'a mut Notes,
}

impl Reading<'_> {
    fn whole<T: DeserializeOwned>(&mut self) -> Result<T, ImportError> {
        let (value, unknown) = self.cursor.read_known()?;
        for field in &unknown {
            let path = field.path_below(self.cursor);
            if !NO_SETTINGS.contains(&path) {
                let message = "Muster does not know this field, and leaves it out";
                self.notes.add(&self.title, path, message);
            }
        }
        Ok(value)
    }

    fn spec<T: DeserializeOwned + Default>(&mut self) -> Result<T, ImportError> {
        Ok(self.whole::<WithSpec<T>>()?.spec)
    }

    /// The last of several objects with one name counts, as for `kubectl apply`.
    fn store<K: Ord, T: PartialEq>(self, all: &mut BTreeMap<K, T>, name: K, value: T) {
        if all.get(&name).is_some_and(|earlier| *earlier != value) {
            let message = "it is defined more than once, and only the last definition counts";
            self.notes.add(&self.title, "", message);
        }
        all.insert(name, value);
    }
}

fn check_version(kind: Kind, object: &Object) -> Result<(), ImportError> {
    let version = object.api_version.strip_prefix(GROUP);
    let version = version.and_then(|rest| rest.strip_prefix('/'));
    let Some(version) = version.filter(|version| kind.versions().contains(version)) else {
        let fault = Fault::Version {
            found: quoted(&object.api_version),
            expected: format!("{GROUP}/{}", kind.versions().join(" or ")),
        };
        return Err(fault.at(&object.cursor.at("apiVersion")));
    };
    for (_, old, new, old_version) in RENAMED.into_iter().filter(|renamed| renamed.0 == kind) {
        let (meant, wrong) = if version == old_version {
            (old, new)
        } else {
            (new, old)
        };
        if let Some(field) = object.cursor.get("spec").and_then(|spec| spec.get(wrong)) {
            let version = version.into();
            return Err(Fault::OtherVersion { version, meant }.at(&field));
        }
    }
    Ok(())
}

/// A reference to a cohort may be empty.
fn check_cohort(name: &str, spec: &Cursor, fields: [&str; 2]) -> Result<(), ImportError> {
    match fields.into_iter().find_map(|field| spec.get(field)) {
        Some(field) if !name.is_empty() => checks::name(name, &field),
        _ => Ok(()),
    }
}

impl KueueObjects {
    /// Passes over an object that is not Kueue's. `namespace` is for a LocalQueue that names none.
    pub fn add(&mut self, object: &Object, namespace: &str) -> Result<(), ImportError> {
        let group = object.group_kind().group;
        let is_kueues = group == GROUP || group.ends_with(&format!(".{GROUP}"));
        let kind = Kind::ALL
            .into_iter()
            .find(|kind| kind.to_string() == object.kind);
        match kind {
            // Other schedulers have a kind of this name too.
            Some(Kind::Topology) if !group.contains("kueue") => Ok(()),
            // With a misspelt group, a limit would be lost in silence if the kind were passed over.
            Some(kind) => self.read(kind, object, namespace),
            None if is_kueues => {
                let name = object.cursor.get("metadata").map(|meta| meta.text("name"));
                let title = format!("{} {}", object.kind, name.unwrap_or_default());
                let message = "the import does not read this kind, and leaves it out";
                self.notes.add(title.trim_end(), "", message);
                Ok(())
            }
            None => Ok(()),
        }
    }

    fn read(&mut self, kind: Kind, object: &Object, namespace: &str) -> Result<(), ImportError> {
        check_version(kind, object)?;
        let cursor = &object.cursor;
        let (metadata, at_meta) = (
            cursor.read_known::<Head>()?.0.metadata,
            cursor.at("metadata"),
        );
        let (name, at_spec) = (metadata.name, cursor.at("spec"));
        checks::name(&name, &at_meta.at("name"))?;
        let mut reading = Reading {
            cursor,
            title: format!("{kind} {name}"),
            notes: &mut self.notes,
        };
        match kind {
            Kind::Cohort => {
                let spec: Cohort = reading.spec()?;
                check_cohort(&spec.parent_name, &at_spec, ["parentName", "parent"])?;
                checks::resource_groups(&spec.resource_groups, &at_spec)?;
                reading.store(&mut self.cohorts, name, spec);
            }
            Kind::ClusterQueue => {
                let spec: ClusterQueue = reading.spec()?;
                check_cohort(&spec.cohort_name, &at_spec, ["cohortName", "cohort"])?;
                checks::resource_groups(&spec.resource_groups, &at_spec)?;
                if let Some(selector) = &spec.namespace_selector {
                    checks::selector(selector, &at_spec.at("namespaceSelector"))?;
                }
                reading.store(&mut self.cluster_queues, name, spec);
            }
            Kind::LocalQueue => {
                let is_given = !metadata.namespace.is_empty();
                let namespace = if is_given {
                    metadata.namespace
                } else {
                    namespace.into()
                };
                checks::namespace(&namespace, &at_meta.at("namespace"))?;
                reading.title = format!("{kind} {namespace}/{name}");
                if !is_given {
                    let message = format!("it is not set, so the namespace {namespace} is assumed");
                    reading
                        .notes
                        .add(&reading.title, "metadata.namespace", message);
                }
                let spec: LocalQueue = reading.spec()?;
                checks::name(&spec.cluster_queue, &at_spec.at("clusterQueue"))?;
                reading.store(&mut self.local_queues, QueueAlias { namespace, name }, spec);
            }
            Kind::ResourceFlavor => {
                let spec: ResourceFlavor = reading.spec()?;
                checks::tolerations(&spec.tolerations, &at_spec)?;
                reading.store(&mut self.flavors, name, spec);
            }
            Kind::WorkloadPriorityClass => {
                let class = reading.whole()?;
                reading.store(&mut self.priorities, name, class);
            }
            Kind::Topology => {
                let spec: Topology = reading.spec()?;
                checks::levels(&spec.levels, &at_spec)?;
                reading.store(&mut self.topologies, name, spec);
            }
            Kind::AdmissionCheck => {
                let spec = reading.spec()?;
                reading.store(&mut self.admission_checks, name, spec);
            }
            Kind::ProvisioningRequestConfig => {
                let spec: ProvisioningRequestConfig = reading.spec()?;
                let at_class = at_spec.at("provisioningClassName");
                checks::name(&spec.provisioning_class_name, &at_class)?;
                reading.store(&mut self.provisioning, name, spec);
            }
        }
        Ok(())
    }
}
