//! MCAD's AppWrapper, in both of its API groups.

mod demand;
pub(crate) mod items;
pub(crate) mod mcad2;
mod slope;
pub(crate) mod status;
pub(crate) mod wire;

use muster_api::crd::{Column, Names};
use muster_api::{
    Backoff, Growth, Reason, Restart, RestartPolicy, RestartRule, Retain, RetainPolicy, Span,
    State, Timeouts, Why, WrapperSpec, WrapperStatus, names,
};
use muster_workload::view::Raw;
use serde_json::{Value, json};

use self::wire::Spec;
use crate::read::embedded_record;

pub use self::wire::Version;
use super::{Context, DelegatedRights, Installation, Report, Translation, Translator, read_spec};
use crate::error::{RecordError, SpecError};

pub(crate) const NAMES: Names = Names {
    group: "mcad.ibm.com",
    version: "v1beta1",
    kind: "AppWrapper",
    plural: "appwrappers",
    namespaced: true,
};
pub(crate) const CODEFLARE: Names = Names {
    group: "workload.codeflare.dev",
    ..NAMES
};
const ALLOWANCE_SECONDS: u32 = 300;
const UNPLACED_RETRIES: u32 = 3;
const PAUSE: Span = Span::seconds(20);

#[derive(Clone, Copy, PartialEq)]
pub enum Mcad {
    /// `mcad.ibm.com/v1beta1`, which only MCAD 1 served.
    Ibm,
    /// `workload.codeflare.dev/v1beta1`.
    Codeflare(Version),
}

impl Mcad {
    fn version(self) -> Version {
        if let Self::Codeflare(version) = self {
            version
        } else {
            Version::Mcad1
        }
    }
}

/// MCAD's set of objects that is queued and started as a whole. Muster runs it as a wrapper.
#[derive(schemars::JsonSchema)]
#[expect(
    dead_code,
    reason = "only its schema is used: spec and status are read apart"
)]
struct AppWrapper {
    /// What to run.
    spec: Spec,
    /// Where it stands. Only Muster writes it.
    status: Option<status::Status>,
}

impl Installation for Mcad {
    fn disable_name(&self) -> Option<&'static str> {
        Some(if *self == Self::Ibm {
            "mcad"
        } else {
            "codeflare-v1beta1"
        })
    }

    fn definition(&self) -> Value {
        let first = self.names().definition::<AppWrapper>(&[
            Column::new("State", "string", ".status.state"),
            Column::new("Reason", "string", ".status.wrapper.reason"),
            Column::new("Queue", "string", ".status.wrapper.queue"),
            Column::new("Tasks", "string", ".status.wrapper.tasks"),
            Column::AGE,
            Column::new("Message", "string", ".status.wrapper.message").wide(),
        ]);
        if *self == Self::Ibm {
            return first;
        }
        let (mut both, second) = (first, CODEFLARE.definition::<mcad2::AppWrapper>(&[]));
        for within in ["", "/conditions/items/properties"] {
            let at = format!(
                "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties{within}"
            );
            if let (Some(Value::Object(fields)), Some(Value::Object(more))) =
                (both.pointer_mut(&at), second.pointer(&at))
            {
                for (name, field) in more {
                    fields.entry(name).or_insert_with(|| field.clone());
                }
            }
        }
        both
    }

    fn delegated_rights(&self) -> DelegatedRights {
        DelegatedRights {
            templates: items::TEMPLATES,
            rights: Vec::new(),
            unchecked_fields: &["priority", "priorityslope", "schedulingSpec"],
        }
    }

    fn is_alternative(&self) -> bool {
        *self != Self::Ibm
    }
}

impl Translator for Mcad {
    fn names(&self) -> &'static Names {
        if *self == Self::Ibm {
            &NAMES
        } else {
            &CODEFLARE
        }
    }

    fn record(&self, object: &Raw) -> Result<Option<WrapperStatus>, RecordError> {
        embedded_record(
            object,
            if *self == Self::Ibm {
                status::is_to_run
            } else {
                mcad2::is_to_run
            },
        )
    }

    fn revision(&self, object: &Raw) -> String {
        names::digest(
            &read_spec::<Value>(object).unwrap_or_default()["resources"].to_string(),
            16,
        )
    }

    fn uses_quota_trees(&self) -> bool {
        true
    }

    fn translate(
        &self,
        &Context {
            object,
            record,
            trees,
            ..
        }: &Context,
    ) -> Result<Translation, SpecError> {
        let own: Spec = read_spec(object)?;
        let mut warnings = own.ignored(self.version());
        let is_mcad2 = self.version() == Version::Mcad2;
        let namespace = is_mcad2.then_some(object.meta.namespace.as_str());
        let items = items::translate(&own.resources, &object.meta.name, namespace, &mut warnings)?;
        let scheduling = &own.scheduling_spec;
        let checked = scheduling.min_available > 0 || (is_mcad2 && scheduling.min_available == 0);
        let restart = Restart {
            policy: if checked {
                RestartPolicy::OnFailure
            } else {
                RestartPolicy::OnInfrastructureFailure
            },
            limit: Some(scheduling.requeuing.max_num_requeuings)
                .filter(|limit| *limit > 0)
                .or(Some(-1)),
            backoff: Backoff {
                initial: Some(PAUSE),
                growth: Growth::Constant,
                max: None,
            },
            // With no allowance, only pods that no node ever takes can miss their start.
            rules: Vec::from_iter((!checked).then(|| RestartRule {
                reasons: vec![Reason::StartTimeout],
                limit: Some(UNPLACED_RETRIES),
                ..RestartRule::default()
            })),
            ..Restart::default()
        };
        // MCAD leaves nothing behind when it gives up. A failed Job, which it never noticed, stays for its logs.
        let gave_up = record.state == State::Failed
            && (record.retries_exhausted || record.reason != Reason::ItemFailed)
            && (checked || !is_mcad2);
        let limit = scheduling.dispatch_duration.limit;
        let admitted_to = if record.state.has_begun() {
            &record.additional_queues[..]
        } else {
            &[]
        };
        let choice = trees.choose(&object.meta.labels, admitted_to);
        let mut spec = WrapperSpec {
            additional_queues: choice.queues,
            priority: Some(own.priority).filter(|priority| *priority != 0),
            priority_slope: own.priorityslope.0,
            min_available: Some(scheduling.min_available.try_into().unwrap_or(0)),
            timeouts: Timeouts {
                start: checked.then(|| allowance(&scheduling.requeuing, record.retries)),
                total: (limit > 0).then(|| Span::seconds(limit)),
                ..Timeouts::default()
            },
            restart,
            retain: Retain {
                policy: if gave_up {
                    RetainPolicy::Never
                } else {
                    RetainPolicy::Always
                },
                duration: None,
                running_tasks: true,
                running_after_failure: false,
            },
            items,
            ..WrapperSpec::default()
        };
        if is_mcad2 {
            mcad2::apply(scheduling, &mut spec);
        }
        Ok(Translation {
            spec,
            warnings,
            obstacle: choice
                .fault
                .map(|fault| Why::new(Reason::QueueNotFound, fault.to_string())),
        })
    }

    fn status(&self, report: &Report) -> Value {
        match self.version() {
            Version::Mcad1 => json!(status::report(report)),
            Version::Mcad2 => json!(mcad2::report(report)),
        }
    }
}

/// How long an attempt may stay below `minAvailable`.
fn allowance(requeuing: &wire::Requeuing, retries: u32) -> Span {
    let first = Some(requeuing.initial_time_in_seconds)
        .filter(|seconds| *seconds > 0)
        .or(requeuing.time_in_seconds);
    let growth = match requeuing.growth_type.as_deref() {
        None | Some("exponential") => Growth::Exponential,
        Some("linear") => Growth::Linear,
        Some(_) => Growth::Constant,
    };
    let grown = growth.after(
        retries,
        Span::seconds(first.unwrap_or(ALLOWANCE_SECONDS).max(1).into()),
    );
    if requeuing.max_time_in_seconds > 0 {
        grown.min(Span::seconds(requeuing.max_time_in_seconds.into()))
    } else {
        grown
    }
}

#[cfg(test)]
mod tests;
