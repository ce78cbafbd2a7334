//! The APIs that each get a policy.

use muster_api::crd::Names;
use muster_dialects::{DelegatedRights, kubeflow, schedule};

use crate::settings::Settings;

/// An API whose objects borrow Muster's rights.
pub struct Subject {
    pub names: &'static Names,
    pub(super) disable_name: Option<&'static str>,
    pub(super) delegated_rights: DelegatedRights,
    pub(super) unchecked_update: Option<&'static str>,
    pub(super) requirements: Vec<(String, &'static str)>,
    pub(super) can_be_item: bool,
}

pub fn all_subjects() -> Vec<Subject> {
    let dialects = muster_dialects::known();
    let of_dialects = dialects.iter().map(|dialect| Subject {
        names: dialect.names(),
        disable_name: dialect.disable_name(),
        delegated_rights: dialect.delegated_rights(),
        unchecked_update: dialect.unchecked_update(),
        requirements: dialect.requirements(),
        can_be_item: dialect.can_be_item(),
    });
    let (disable_name, delegated_rights) = (Some(kubeflow::SWITCH), schedule::delegated_rights());
    of_dialects
        .chain([Subject {
            names: &schedule::NAMES,
            disable_name,
            delegated_rights,
            unchecked_update: None,
            requirements: Vec::new(),
            can_be_item: false,
        }])
        .collect()
}

impl Subject {
    pub(super) fn is_on(&self, settings: &Settings) -> bool {
        settings
            .dialects
            .iter()
            .any(|dialect| dialect.disable_name() == self.disable_name)
    }

    pub(super) fn kind(&self) -> String {
        self.names.group_kind().to_string()
    }

    /// The name of both the policy and its binding. It has the version, since two dialects may be versions of one kind.
    pub fn name(&self) -> String {
        format!(
            "muster.{}.{}.{}",
            self.names.plural, self.names.version, self.names.group
        )
    }
}
