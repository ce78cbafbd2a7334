//! The list of back ends, and the questions that go to the one that a wrapper has chosen.

use muster_api::{BackendStatus, GroupKind, System};
use strum::VariantArray;

use super::submission::Submission;
use super::system::Backend;
use super::{kueue, pod_groups, yunikorn};

pub fn of(system: System) -> &'static dyn Backend {
    match system {
        System::Kueue => &kueue::Kueue,
        System::Volcano => &pod_groups::Volcano,
        System::Coscheduling => &pod_groups::Coscheduling,
        System::YuniKorn => &yunikorn::YuniKorn,
    }
}

/// The back end whose gangs are objects of this kind.
pub fn of_kind(kind: &GroupKind) -> Option<&'static dyn Backend> {
    System::VARIANTS
        .iter()
        .map(|system| of(*system))
        .find(|backend| backend.kind().as_ref() == Some(kind))
}

/// The kind of which Muster makes an object for a wrapper.
pub fn kind(backend: &BackendStatus) -> Option<GroupKind> {
    of(backend.name).kind().filter(|_| !backend.integrated)
}

/// Whether work waits its turn as pending pods, so that a long start must not time out.
pub fn queues_pods(backend: &BackendStatus) -> bool {
    backend.name != System::Kueue
}

/// The name of the gang's object. It changes with the object's content, so one that is out of date is replaced.
pub fn object_name(submission: &Submission) -> String {
    let has_object = kind(submission.backend).is_some() && submission.groups().next().is_some();
    if has_object {
        submission.name_for(&of(submission.backend.name).object(submission).to_string())
    } else {
        String::new()
    }
}
