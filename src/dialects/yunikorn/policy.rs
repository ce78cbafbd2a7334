//! The four policies as a wrapper's timeouts, retries and way of making room. None can ask for more than a Queue gives.

use std::collections::BTreeMap;

use muster_api::{
    Backoff, Growth, MakeRoom, OnPreemption, Reason, Restart, RestartPolicy, RestartRule, Span,
    Timeouts, WrapperSpec, labels,
};
use muster_workload::view::Meta;

use super::wire::Spec;
use crate::error::SpecError;

/// The pending timeout of the policies that take only free resources. It is long enough for a busy controller to try
/// the Application once.
const SHORT_TRY: Span = Span::seconds(10);
const PAUSE: Span = Span::seconds(10);
const RETRIES: i32 = 3;
/// As long as YuniKorn waits for an application without pods to get another.
const IDLE: Span = Span::seconds(30);

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    TryOnce,
    MaxRetry,
    TryReserve,
    TryPreempt,
}

/// A value, and the field that it stands in.
struct Given {
    at: String,
    text: String,
}

impl Given {
    fn kind(self) -> Result<Kind, SpecError> {
        let Self { at, text } = self;
        match text.trim().to_ascii_lowercase().as_str() {
            "tryonce" => Ok(Kind::TryOnce),
            "maxretry" => Ok(Kind::MaxRetry),
            "tryreserve" => Ok(Kind::TryReserve),
            "trypreempt" => Ok(Kind::TryPreempt),
            _ => Err(SpecError::NotSupported {
                value: text,
                choices: "TryOnce, MaxRetry, TryReserve and TryPreempt",
            }
            .at(at)),
        }
    }

    fn span(self) -> Result<Span, SpecError> {
        let Self { at, text } = self;
        let span = text
            .trim()
            .parse::<u32>()
            .map(|seconds| Span::seconds(seconds.into()))
            .or(text.trim().parse());
        span.map_err(|_| SpecError::InvalidSeconds(text).at(at))
    }

    fn count(self) -> Result<i32, SpecError> {
        let Self { at, text } = self;
        let count = text.trim().parse().ok().filter(|count| *count >= 0);
        count.ok_or_else(|| SpecError::InvalidRetries(text).at(at))
    }
}

/// Each setting by its present name. Of several spellings, the latest counts.
fn gather(spec: &Spec, warnings: &mut Vec<String>) -> BTreeMap<&'static str, Given> {
    let mut settings = BTreeMap::<_, Given>::new();
    let mut add = |setting: Option<&'static str>, at: String, text: Option<String>| {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return;
        };
        match setting.map(|setting| (setting, settings.get(setting))) {
            None => warnings.push(format!(
                "{at:.120} is ignored: no policy has such a parameter"
            )),
            Some((_, Some(first))) => {
                warnings.push(format!("{at} is ignored: {} is set", first.at))
            }
            Some((setting, None)) => drop(settings.insert(setting, Given { at, text })),
        }
    };
    let number = |number: Option<i64>| number.map(|number| number.to_string());
    for (at, policy) in [
        ("spec.schedulingPolicy", &spec.scheduling_policy),
        ("spec.policy", &spec.policy),
    ] {
        let Some(policy) = policy else { continue };
        for (field, name) in [
            ("type", &policy.r#type),
            ("name", &policy.name),
            ("policy", &policy.policy),
        ] {
            add(Some("type"), format!("{at}.{field}"), name.clone());
        }
        for (key, value) in &policy.parameters {
            let known = [
                "timeout",
                "retrySecond",
                "maxRetry",
                "placeholderTimeoutInSeconds",
                "idleTimeout",
            ];
            add(
                known.into_iter().find(|name| name == key),
                format!("{at}.parameters.{key}"),
                Some(value.clone()),
            );
        }
        add(
            Some("timeout"),
            format!("{at}.timeout"),
            number(policy.timeout),
        );
        add(
            Some("retrySecond"),
            format!("{at}.retrySecond"),
            number(policy.retry_second),
        );
    }
    add(
        Some("timeout"),
        "spec.maxPendingSeconds".into(),
        number(spec.max_pending_seconds),
    );
    settings
}

/// Returns a spec without items, and how long the Application may be without pods.
pub fn translate(
    spec: &Spec,
    meta: &Meta,
    warnings: &mut Vec<String>,
) -> Result<(WrapperSpec, Span), SpecError> {
    let mut settings = gather(spec, warnings);
    let kind = settings
        .remove("type")
        .map_or(Ok(Kind::TryPreempt), Given::kind)?;
    if kind == Kind::TryOnce {
        let unused = ["maxRetry", "retrySecond"]
            .into_iter()
            .filter_map(|name| settings.remove(name));
        let unused = unused.filter(|given| given.text != "0");
        warnings
            .extend(unused.map(|given| format!("{} is ignored: TryOnce makes one try", given.at)));
    }
    let retries = settings.remove("maxRetry").map(Given::count).transpose()?;
    let mut span = |name| settings.remove(name).map(Given::span).transpose();
    let is_set = |span: &Span| *span > Span::ZERO;
    let (pause, idle) = (span("retrySecond")?, span("idleTimeout")?);
    let (pending, start) = (
        span("timeout")?.filter(is_set),
        span("placeholderTimeoutInSeconds")?.filter(is_set),
    );

    let wants_retries = kind == Kind::MaxRetry || pause.as_ref().is_some_and(is_set);
    let retries = retries.unwrap_or(if wants_retries { RETRIES } else { 0 });
    let rule = RestartRule {
        reasons: vec![Reason::PendingTimeout, Reason::StartTimeout],
        ..RestartRule::default()
    };
    let restart = Restart {
        exit_codes: Default::default(),
        policy: RestartPolicy::Never,
        rules: Vec::from_iter((retries > 0).then_some(rule)),
        limit: Some(retries),
        backoff: Backoff {
            initial: pause.or(Some(PAUSE)),
            growth: Growth::Constant,
            max: None,
        },
        on_preemption: if kind == Kind::TryOnce {
            OnPreemption::Fail
        } else {
            OnPreemption::Requeue
        },
        reset_after: None,
    };
    let make_room = match kind {
        Kind::TryOnce | Kind::MaxRetry => MakeRoom::Never,
        Kind::TryReserve => MakeRoom::Reserve,
        Kind::TryPreempt => MakeRoom::Preempt,
    };
    let is_short =
        make_room == MakeRoom::Never && meta.label_or_annotation(labels::PENDING_TIMEOUT).is_none();
    let timeouts = Timeouts {
        pending: pending.or(is_short.then_some(SHORT_TRY)),
        start,
        ..Timeouts::default()
    };
    Ok((
        WrapperSpec {
            make_room,
            timeouts,
            restart,
            ..WrapperSpec::default()
        },
        idle.unwrap_or(IDLE),
    ))
}
