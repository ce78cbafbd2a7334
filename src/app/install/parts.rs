//! What each API that Muster serves brings to an installation: its CRDs, and the rights to them.

use muster_api::crd::Names;
use muster_dialects::migration::migration_of;
use muster_dialects::{Dialect, kubeflow, schedule, subtree};
use muster_engine::settings::Settings;
use serde::Serialize;
use serde_json::Value;

use super::rights::{self, EDIT, VIEW, WATCH};

/// The CRD that two dialects share, and its versions, the default first.
pub const CODEFLARE: &str = "appwrappers.workload.codeflare.dev";
pub const CODEFLARE_VERSIONS: [&str; 2] = ["v1beta2", "v1beta1"];

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Definition {
    pub name: String,
    /// The CRD's path in `crds/`, from where the chart reads it.
    pub file: String,
    /// The JSON pointer to the part of its schema that the original lacks. Empty if the kind is Muster's own.
    own_field: &'static str,
    /// Whether the API cannot be served without this CRD.
    pub essential: bool,
    /// Set if a cluster can have this CRD or another of its name, but not both.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'static str>,
    #[serde(skip)]
    pub object: Value,
}

impl Definition {
    fn new(object: Value, own_field: &'static str, essential: bool) -> Self {
        let name = object["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        Self {
            file: format!("{name}.yaml"),
            name,
            own_field,
            essential,
            version: None,
            object,
        }
    }

    pub fn of(dialect: &dyn Dialect) -> Self {
        let own_field = if dialect.disable_name().is_some() {
            dialect.record_schema()
        } else {
            ""
        };
        let mut definition = Self::new(dialect.definition(), own_field, true);
        definition.version = (definition.name == CODEFLARE).then_some(dialect.names().version);
        if dialect.is_alternative() {
            definition.file.insert_str(0, "alternatives/");
        }
        definition
    }

    /// Whether it is installed when this version of CodeFlare's API is chosen.
    pub fn goes_with(&self, chosen: Option<&str>) -> bool {
        self.version
            .is_none_or(|version| version == chosen.unwrap_or(CODEFLARE_VERSIONS[0]))
    }

    /// Whether the CRD of this name that a cluster has is another operator's.
    pub fn is_foreign(&self, live: &Value) -> bool {
        let mut versions = live["spec"]["versions"].as_array().into_iter().flatten();
        versions.all(|version| {
            version["schema"]["openAPIV3Schema"]
                .pointer(self.own_field)
                .is_none()
        })
    }
}

#[derive(Default, Serialize)]
pub struct Part {
    /// Its name in `--disable`, unless it is always there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub switch: Option<&'static str>,
    pub definitions: Vec<Definition>,
    /// The controller's rules in the whole cluster, and in the namespaces where work runs.
    pub cluster: Vec<Value>,
    pub work: Vec<Value>,
    /// Tenants' rules. None names a subresource, so no tenant can write a status.
    pub view: Vec<Value>,
    pub edit: Vec<Value>,
}

impl Part {
    fn submits(&mut self, names: &Names, verbs: &[&str]) {
        self.work
            .extend([rights::on(names, verbs), rights::update(names, "status")]);
        self.view.push(rights::on(names, VIEW));
        self.edit.push(rights::on(names, EDIT));
    }

    /// Adds a further kind of the same operator. The first kind is served even if this one's CRD stays the operator's.
    fn absorb(&mut self, other: Self) {
        let definitions = other.definitions.into_iter();
        self.definitions.extend(definitions.map(|own| Definition {
            essential: false,
            ..own
        }));
        self.cluster.extend(other.cluster);
        self.work.extend(other.work);
        self.view.extend(other.view);
        self.edit.extend(other.edit);
    }

    fn of(dialect: &dyn Dialect) -> Self {
        let mut part = Self {
            switch: dialect.disable_name(),
            ..Self::default()
        };
        part.definitions.push(Definition::of(dialect));
        // The controller deletes a wrapper when its time to live ends.
        part.submits(dialect.names(), &[WATCH, &["delete"]].concat());
        // What is inherited from another operator may carry that operator's finalizer.
        part.work
            .extend(part.switch.map(|_| rights::on(dialect.names(), &["patch"])));
        // Where OwnerReferencesPermissionEnforcement is on, an item's blockOwnerDeletion needs this.
        part.work
            .push(rights::update(dialect.names(), "finalizers"));
        if migration_of(dialect.names()).is_some_and(|operator| !operator.finalizers().is_empty()) {
            part.work.push(rights::on(dialect.names(), &["patch"]));
        }
        part.work.extend(rights::items(
            dialect.own_kinds().into_iter().map(Into::into),
        ));
        if *dialect.names() == kubeflow::NAMES {
            part.definitions.push(Definition::new(
                schedule::definition(),
                schedule::OWN_FIELD,
                false,
            ));
            part.submits(&schedule::NAMES, WATCH);
            part.work.push(rights::on(&schedule::RUN, &["create"]));
        }
        for names in subtree::NAMES.iter().filter(|_| dialect.uses_quota_trees()) {
            part.definitions.push(Definition::new(
                subtree::definition(names),
                subtree::OWN_FIELD,
                false,
            ));
            part.cluster
                .extend([rights::on(names, WATCH), rights::update(names, "status")]);
        }
        part
    }
}

/// Two parts may name one CRD, and then the first one's is installed.
pub fn parts(settings: &Settings) -> Vec<Part> {
    let core = Part {
        definitions: [
            muster_api::queue_definition(),
            muster_api::usage::definition(),
        ]
        .map(|own| Definition::new(own, "", true))
        .into(),
        cluster: rights::cluster(),
        work: [
            rights::work(),
            rights::plain_work(),
            rights::items(settings.allowed.iter().cloned()),
        ]
        .concat(),
        ..Part::default()
    };
    let mut parts = vec![core];
    for part in settings.dialects.iter().map(|dialect| Part::of(&**dialect)) {
        match parts
            .iter_mut()
            .find(|known| part.switch.is_some() && known.switch == part.switch)
        {
            Some(known) => known.absorb(part),
            None => parts.push(part),
        }
    }
    parts
}
