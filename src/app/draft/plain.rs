//! Drafts that a label queues as they are, and the Wrapper that the controller would make for one.

use muster_api::{Existing, GroupKind, json, labels, names};
use muster_workload::plain::{self, BarePod, Booked, Edit, PlainError, Settings, WantedWrapper};
use muster_workload::view::Raw;
use serde_json::Value;

use super::{Draft, DraftError};

const CRON_JOB: GroupKind = GroupKind::fixed("batch", "CronJob");
const JOB: GroupKind = GroupKind::fixed("batch", "Job");
const JOB_TEMPLATE: &str = "/spec/jobTemplate";

impl Draft<'_> {
    pub fn is_cron_job(&self) -> bool {
        self.kind() == CRON_JOB
    }

    /// The kind that is queued, and the JSON pointer to the object that has it. For a CronJob, that is its Job.
    fn queued_part(&self) -> (GroupKind, &'static str) {
        if self.is_cron_job() {
            (JOB, JOB_TEMPLATE)
        } else {
            (self.kind(), "")
        }
    }

    /// The object whose metadata names the queue.
    pub(super) fn queued_object(&mut self) -> Option<&mut Value> {
        let (_, at) = self.queued_part();
        self.object.pointer_mut(at)
    }

    /// Names the submitter, in place of any that a manifest from a cluster has.
    pub fn set_user(&mut self, user: &str) {
        if let Some(object) = self.queued_object() {
            object["metadata"]["annotations"][labels::USER] = user.into();
        }
    }

    /// The name of the gang that it is a pod of.
    pub fn gang(&self) -> Option<&str> {
        let name = self.object["metadata"]["labels"][labels::GROUP].as_str();
        name.filter(|name| !name.is_empty() && self.kind() == GroupKind::POD)
    }

    /// Whether its own label queues it, or for a CronJob its Jobs.
    pub fn is_plain_work(&self) -> bool {
        let (kind, at) = self.queued_part();
        let object = self.object.pointer(at);
        let is_labelled =
            object.is_some_and(|object| object["metadata"]["labels"][labels::QUEUE].is_string());
        self.gang().is_some()
            || (is_labelled && (kind == GroupKind::POD || plain::kind_of(&kind).is_some()))
    }

    /// Whether it is plain work whose pods only its operator can work out.
    pub fn has_unknown_size(&self) -> bool {
        self.is_plain_work()
            && plain::kind_of(&self.kind()).is_some_and(|kind| kind.template_holder().is_some())
    }

    /// Suspends plain work, or gates its pods, as a cluster without MutatingAdmissionPolicy requires. Returns whether
    /// that has changed it.
    pub fn hold(&mut self) -> bool {
        let (is_plain, (kind, _)) = (self.is_plain_work(), self.queued_part());
        let Some(object) = self.queued_object().filter(|_| is_plain) else {
            return false;
        };
        let kind = plain::kind_of(&kind).unwrap_or(&plain::POD);
        let Some(Edit::Suspend(operations)) = kind.hold(object).filter(|_| !kind.is_gated(object))
        else {
            return false;
        };
        let patch = serde_json::from_value::<json_patch::Patch>(operations.into());
        patch.is_ok_and(|patch| json_patch::patch(object, &patch).is_ok())
    }

    fn queued_raw(&self) -> Result<(Value, Raw), DraftError> {
        let (_, at) = self.queued_part();
        let mut object = self.object.pointer(at).cloned().unwrap_or_default();
        object["metadata"]["name"] = self.name().into();
        let raw = json::read("", &object.to_string())?;
        Ok((object, raw))
    }

    /// The Wrapper that the controller would make for it, and a warning if its gang is not whole. `gang` has the pods of
    /// its gang.
    pub(super) fn plain_wrapper(
        &self,
        gang: &[Draft],
        settings: &Settings,
    ) -> Result<(Value, Option<String>), DraftError> {
        let ((kind, _), (object, raw)) = (self.queued_part(), self.queued_raw()?);
        let mut warning = None;
        let groups = match plain::kind_of(&kind) {
            Some(kind) => plain::groups_of_object(kind, &object, Booked::Minimum)?,
            None if object["spec"]["nodeName"].as_str() > Some("") => {
                return Err(PlainError::NodeName("spec".into()).into());
            }
            None if self.gang().is_none() => {
                plain::groups_of_pods(&[&BarePod::new(&raw, settings)])?
            }
            None => {
                let bare = |pod: &Draft| Ok(BarePod::new(&pod.queued_raw()?.1, settings));
                let pods = gang
                    .iter()
                    .map(bare)
                    .collect::<Result<Vec<_>, DraftError>>()?;
                let pods = Vec::from_iter(&pods);
                plain::groups_of_pods(match plain::pods_of_gang(&pods, 0) {
                    Err(PlainError::Incomplete { found, needed }) => {
                        warning = Some(format!(
                            "only {found} of its gang's {needed} pods are here, and none starts until all exist"
                        ));
                        &pods
                    }
                    booked => booked?,
                })?
            }
        };
        let name = self.gang().map_or_else(|| self.name(), Into::into);
        let work = Existing {
            api_version: self.api_version().into(),
            kind: kind.kind.to_string(),
            uid: self
                .gang()
                .map_or_else(|| names::digest(&name, 32), |_| String::new()),
            name,
            created_at: jiff::Timestamp::now().into(),
            was_running: false,
            driver: None,
        };
        let wrapper = WantedWrapper::new(work, groups, settings.queueing(&raw.meta));
        Ok((wrapper.object(), warning))
    }
}
