//! CodeFlare's AppWrapper, `workload.codeflare.dev/v1beta2`.

mod health;
pub(crate) mod items;
pub(crate) mod pod_sets;
pub(crate) mod status;
pub(crate) mod tolerance;
mod wire;

use std::sync::LazyLock;

use muster_api::crd::{Column, Names};
use muster_api::kueue::QUEUE_LABEL;
use muster_api::{
    BackendSpec, Backoff, Growth, Reason, Restart, RestartRule, Retain, RetainPolicy, Span, State,
    System, Timeouts, WrapperSpec, WrapperStatus, labels,
};
use muster_workload::view::{Meta, Raw};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{RecordError, SpecError};
use crate::read::embedded_record;

pub use self::health::Settings;
use self::tolerance::Tolerance;
use self::wire::Spec;
use super::{
    Context, DelegatedRights, Installation, KubeEvent, Report, SuspendField, Translation,
    Translator, read_spec,
};

pub(crate) const NAMES: Names = Names {
    group: "workload.codeflare.dev",
    version: "v1beta2",
    kind: "AppWrapper",
    plural: "appwrappers",
    namespaced: true,
};
const CONTROLLER: &str = "workload.codeflare.dev/appwrapper-controller";
const WARMUP: Span = Span::seconds(300);
/// In CEL. Kueue is known by its right to admit workloads in every namespace.
const IS_KUEUE: &str = "authorizer.group('kueue.x-k8s.io').resource('workloads').subresource('status').check('patch').allowed()";
/// In CEL. Anyone may take them all away, as `kubectl apply` does.
const NO_NEW_POD_SET_INFOS: &str = "dyn(object).spec.components.all(c, size(c.?podSetInfos.orValue([])) == 0) \
    || oldObject != null && dyn(object).spec.components.map(c, c.?podSetInfos.orValue([])) \
    == dyn(oldObject).spec.components.map(c, c.?podSetInfos.orValue([]))";

#[derive(Default)]
pub struct Codeflare(pub Settings);

pub(crate) fn is_managed_elsewhere(managed_by: Option<&str>) -> bool {
    managed_by.is_some_and(|manager| manager != CONTROLLER)
}

/// Kueue as the back end, once Kueue's own AppWrapper integration has admitted the object. The queue label does not
/// prove that, but podSetInfos do, since the admission policy lets only Kueue write them.
fn kueue(
    own: &Spec,
    meta: &Meta,
    record: &WrapperStatus,
    warnings: &mut Vec<String>,
) -> Option<BackendSpec> {
    let queue = meta.labels.get(QUEUE_LABEL)?;
    // `kubectl apply` takes podSetInfos away again.
    let is_admitted = own
        .components
        .iter()
        .any(|component| !component.pod_set_infos.is_empty())
        || record
            .backend
            .as_ref()
            .is_some_and(|backend| backend.integrated);
    if !is_admitted && !own.suspend {
        warnings.push(format!(
            "it has the label {QUEUE_LABEL}, but Kueue has not taken it, so Muster's queue decides"
        ));
    }
    is_admitted.then(|| BackendSpec {
        name: System::Kueue,
        queue: Some(queue.clone()),
        scheduler_name: None,
        integrated: true,
    })
}

/// A set of objects that start together, are watched over as one, and are reset together when one fails.
#[derive(schemars::JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct AppWrapper {
    /// What to run.
    spec: Spec,
    /// Where it stands.
    status: Option<status::Status>,
}

impl Installation for Codeflare {
    fn disable_name(&self) -> Option<&'static str> {
        Some("codeflare")
    }

    fn definition(&self) -> Value {
        let mut definition = NAMES.definition::<AppWrapper>(&[
            Column::new("Status", "string", ".status.phase"),
            Column::new(
                "Quota Reserved",
                "string",
                r#".status.conditions[?(@.type=="QuotaReserved")].status"#,
            ),
            Column::new(
                "Resources Deployed",
                "string",
                r#".status.conditions[?(@.type=="ResourcesDeployed")].status"#,
            ),
            Column::new(
                "Unhealthy",
                "string",
                r#".status.conditions[?(@.type=="Unhealthy")].status"#,
            ),
            Column::AGE,
            Column::new("Reason", "string", ".status.wrapper.reason").wide(),
            Column::new("Queue", "string", ".status.wrapper.queue").wide(),
            Column::new("Message", "string", ".status.wrapper.message").wide(),
        ]);
        definition["spec"]["names"]["shortNames"] = json!(["aw"]);
        definition
    }

    fn delegated_rights(&self) -> DelegatedRights {
        DelegatedRights {
            templates: "spec.components.map(c, c.template)",
            rights: Vec::new(),
            unchecked_fields: &["suspend"],
        }
    }

    /// Kueue has no right to create components, and its patch of podSetInfos drops the nulls of their templates.
    fn unchecked_update(&self) -> Option<&'static str> {
        static UPDATE: LazyLock<String> = LazyLock::new(|| {
            let templates = |object| format!("dyn({object}).spec.components.map(c, c.template)");
            format!(
                "{} == {} && ({NO_NEW_POD_SET_INFOS}) || {IS_KUEUE}",
                templates("object"),
                templates("oldObject")
            )
        });
        Some(&UPDATE)
    }

    fn requirements(&self) -> Vec<(String, &'static str)> {
        let refusal = "only Kueue may write podSetInfos, which say that it has admitted the AppWrapper; \
                       put labels, node selectors and tolerations in the pod template";
        vec![(format!("{NO_NEW_POD_SET_INFOS} || {IS_KUEUE}"), refusal)]
    }
}

impl Translator for Codeflare {
    fn names(&self) -> &'static Names {
        &NAMES
    }

    fn suspend_field(&self, object: &Raw) -> SuspendField {
        if object.meta.labels.contains_key(QUEUE_LABEL) {
            SuspendField::NotUserControlled
        } else {
            SuspendField::StopsRun
        }
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Managed {
            managed_by: Option<String>,
        }
        match read_spec::<Managed>(object)
            .ok()
            .and_then(|spec| spec.managed_by)
        {
            Some(manager) if is_managed_elsewhere(Some(&manager)) => {
                Err(RecordError::ManagedBy(manager))
            }
            _ => embedded_record(object, status::is_to_run),
        }
    }

    fn translate(
        &self,
        &Context { object, record, .. }: &Context,
    ) -> Result<Translation, SpecError> {
        let (own, meta): (Spec, _) = (read_spec(object)?, &object.meta);
        let items::Items {
            items,
            pods,
            mut warnings,
            ..
        } = items::translate(&own.components, &meta.name, &self.0)?;
        let tolerance = Tolerance::read(&meta.annotations, &mut warnings);
        let backend = kueue(&own, meta, record, &mut warnings);
        let warmup = tolerance.warmup.or(meta
            .label_or_annotation(labels::START_TIMEOUT)
            .is_none()
            .then_some(WARMUP));
        // Here 0 means at once, and in a wrapper never.
        let limit = |grace: Span| grace.max(Span::millis(1));
        let is_failed = record.state == State::Failed;
        let is_kept = !is_failed || (tolerance.deletion_on_failure > Span::ZERO && !own.suspend);
        let spec = WrapperSpec {
            backend,
            suspend: own.suspend,
            min_available: Some(pods),
            timeouts: Timeouts {
                creation: Some(limit(tolerance.admission)),
                start: warmup.map(limit),
                failure: Some(limit(tolerance.failure)),
                teardown: Some(limit(tolerance.forceful_deletion)),
                ..Timeouts::default()
            },
            restart: Restart {
                limit: Some(tolerance.retry_limit),
                backoff: Backoff {
                    initial: Some(tolerance.retry_pause),
                    growth: Growth::Constant,
                    max: None,
                },
                // Not the policy OnFailure, since a component that someone deletes is not made again.
                rules: vec![RestartRule {
                    reasons: vec![Reason::ItemFailed],
                    ..RestartRule::default()
                }],
                exit_codes: tolerance.exit_codes,
                ..Restart::default()
            },
            leave_unhealthy: self.0.to_leave(),
            retain: Retain {
                policy: if is_kept {
                    RetainPolicy::Always
                } else {
                    RetainPolicy::Never
                },
                duration: Some(if is_failed {
                    tolerance.deletion_on_failure
                } else {
                    tolerance.success_ttl
                }),
                running_after_failure: true,
                ..Retain::default()
            },
            items,
            ..WrapperSpec::default()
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

    fn events(&self, _name: &str, before: &Value, after: &Value) -> Vec<KubeEvent> {
        let notice = |reason, message: &Value| KubeEvent {
            warning: false,
            reason,
            message: message.as_str().unwrap_or_default().to_owned(),
        };
        let unhealthy = status::true_condition(after, status::UNHEALTHY);
        let unhealthy =
            unhealthy.filter(|_| status::true_condition(before, status::UNHEALTHY).is_none());
        let suspends = after["phase"] == "Suspending" && before["phase"] != "Suspending";
        let notices = [
            unhealthy.map(|condition| notice("Unhealthy", &condition["message"])),
            suspends.then(|| notice("Suspending", &after["wrapper"]["message"])),
        ];
        notices.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests;
