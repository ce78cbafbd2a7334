//! Muster's own Wrapper, whose spec and status are the engine's.

use muster_api::crd::Names;
use muster_api::{WrapperSpec, WrapperStatus, wrapper_definition};
use muster_workload::view::Raw;
use serde_json::{Value, json};

use super::{
    Context, DelegatedRights, Installation, Report, SuspendField, Translation, Translator,
    delegated_rights, read_spec, read_status,
};
use crate::error::{RecordError, SpecError};

pub struct Native;

impl Installation for Native {
    fn disable_name(&self) -> Option<&'static str> {
        None
    }

    fn definition(&self) -> Value {
        wrapper_definition()
    }

    fn delegated_rights(&self) -> DelegatedRights {
        let selects = "spec.items.exists(i, has(i.taskGroups) && i.taskGroups.exists(g, has(g.selector) || has(g.matchFirst)))";
        DelegatedRights {
            templates: "spec.items.filter(i, has(i.template)).map(i, i.template)",
            rights: delegated_rights::selecting_pods(selects).into(),
            unchecked_fields: &[
                "suspend",
                "queue",
                "additionalQueues",
                "priority",
                "priorityClassName",
                "prioritySlope",
                "makeRoom",
                "timeouts",
                "minAvailable",
                "restart",
                "leaveUnhealthy",
                "retain",
                "ttlSecondsAfterFinished",
            ],
        }
    }

    fn requirements(&self) -> Vec<(String, &'static str)> {
        let leaves_plain_work = "[object, oldObject].all(one, one == null || !dyn(one).spec.items.exists(i, has(i.existing))) \
                                 || oldObject != null && dyn(object).spec.items == dyn(oldObject).spec.items";
        let refusal = "only Muster may write an item with the field existing; to queue an object, give it the label \
                       muster.dev/queue";
        vec![(
            format!("{leaves_plain_work} || {}", delegated_rights::is_muster()),
            refusal,
        )]
    }

    fn record_schema(&self) -> &'static str {
        "/properties/status"
    }
}

impl Translator for Native {
    fn names(&self) -> &'static Names {
        &WrapperSpec::NAMES
    }

    fn suspend_field(&self, _object: &Raw) -> SuspendField {
        SuspendField::StopsRun
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        Ok(read_status(object)?)
    }

    fn translate(&self, context: &Context) -> Result<Translation, SpecError> {
        Ok(Translation {
            spec: read_spec(context.object)?,
            ..Translation::default()
        })
    }

    fn status(&self, report: &Report) -> Value {
        json!(report.record)
    }
}
