//! YuniKorn's Application, `yunikorn.apache.org/v1alpha1`: room for pods that someone else creates.

mod groups;
mod policy;
mod status;
mod wire;

use muster_api::crd::{Column, Names};
use muster_api::{ItemSpec, Role, WrapperSpec, WrapperStatus, names};
use muster_workload::view::Raw;
use serde::Deserialize;
use serde_json::{Value, json};

use self::groups::{ITEM, application_id};
use self::wire::Spec;
use super::{
    Context, DelegatedRights, Installation, Report, Translation, Translator, delegated_rights,
    read_spec,
};
use crate::error::{RecordError, SpecError};
use crate::read::embedded_record;

const NAMES: Names = Names {
    group: "yunikorn.apache.org",
    version: "v1alpha1",
    kind: "Application",
    plural: "applications",
    namespaced: true,
};

pub struct YuniKorn;

/// YuniKorn's reservation of room for pods that someone else creates. Its id is <namespace>-<name>.
#[derive(schemars::JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
struct Application {
    /// What to reserve, and how to wait for it.
    spec: Option<Spec>,
    /// Where it stands. Only Muster writes it.
    status: Option<status::Status>,
}

impl Installation for YuniKorn {
    fn disable_name(&self) -> Option<&'static str> {
        Some("yunikorn")
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<Application>(&[
            Column::new("State", "string", ".status.applicationState"),
            Column::new("Reason", "string", ".status.wrapper.reason"),
            Column::new("Queue", "string", ".status.wrapper.queue"),
            Column::AGE,
            Column::new("ID", "string", ".status.appID").wide(),
            Column::new("Message", "string", ".status.message").wide(),
        ]);
        definition["spec"]["names"]["shortNames"] = json!(["app"]);
        definition
    }

    fn delegated_rights(&self) -> DelegatedRights {
        DelegatedRights {
            templates: "[]",
            rights: delegated_rights::selecting_pods("true").into(),
            unchecked_fields: &["queue", "schedulingPolicy", "policy", "maxPendingSeconds"],
        }
    }
}

impl Translator for YuniKorn {
    fn names(&self) -> &'static Names {
        &NAMES
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        embedded_record(object, |status| {
            let has_not_begun = |key| {
                status[key]
                    .as_str()
                    .is_none_or(|state| matches!(state, "" | "New" | "Accepted"))
            };
            has_not_begun("applicationState") && has_not_begun("appstatus")
        })
    }

    fn revision(&self, object: &Raw) -> String {
        let spec = read_spec::<Value>(object).unwrap_or_default();
        names::digest(
            &json!([spec["taskGroups"], spec["minMember"]]).to_string(),
            16,
        )
    }

    fn translate(
        &self,
        &Context { object, record, .. }: &Context,
    ) -> Result<Translation, SpecError> {
        #[derive(Deserialize)]
        struct Head {
            #[serde(default)]
            spec: Spec,
        }
        let (own, id, mut warnings) = (
            object.read::<Head>()?.spec,
            application_id(&object.meta),
            Vec::new(),
        );
        if own.app_id.as_ref().is_some_and(|other| *other != id) {
            warnings.push(format!("spec.appId is ignored: the id is {id}"));
        }
        let task_groups = groups::translate(&own, &id, record, &mut warnings)?;
        let (spec, idle) = policy::translate(&own, &object.meta, &mut warnings)?;
        let role = Some(Role::Task);
        let item = ItemSpec {
            name: ITEM.into(),
            role,
            idle_timeout: Some(idle),
            task_groups,
            ..ItemSpec::default()
        };
        let spec = WrapperSpec {
            queue: own.queue,
            items: vec![item],
            ..spec
        };
        Ok(Translation {
            spec,
            warnings,
            ..Translation::default()
        })
    }

    fn status(&self, report: &Report) -> Value {
        json!(status::report(report))
    }
}

#[cfg(test)]
mod tests;
