//! A wrapper of any dialect as a native Wrapper, and what that cannot carry.
//!
//! A dialect is asked for its spec again whenever the record changes, and a Wrapper's stays the same. So what is lost
//! is found by asking for the spec of a retry and of a failure too, and comparing.

use muster_api::{
    ItemSpec, LabelSelector, Reason, RestartRule, RetainPolicy, RuleSpec, State, TaskGroupSpec,
    WrapperSpec, WrapperStatus,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Draft, DraftError, Validator, kind_of};

/// Takes out nulls, and the fields that say what `default` says.
fn trim(value: &mut Value, default: &Value) {
    let Some(fields) = value.as_object_mut() else {
        return;
    };
    fields.retain(|name, field| *field != default[name]);
    for (name, field) in fields
        .iter_mut()
        .filter(|(name, _)| !["template", "podTemplate"].contains(&name.as_str()))
    {
        fn of<T: Default + Serialize>() -> Value {
            json!(T::default())
        }
        let inner = match name.as_str() {
            "items" => of::<ItemSpec>(),
            "taskGroups" => of::<TaskGroupSpec>(),
            "completeWhen" | "failWhen" => of::<RuleSpec>(),
            "rules" => of::<RestartRule>(),
            "selector" => of::<LabelSelector>(),
            _ => default[name].clone(),
        };
        match field {
            Value::Array(elements) => elements
                .iter_mut()
                .for_each(|element| trim(element, &inner)),
            _ => trim(field, &inner),
        }
    }
}

fn written(spec: &WrapperSpec) -> Value {
    let mut value = json!(spec);
    trim(&mut value, &json!(WrapperSpec::default()));
    value
}

/// The fields that differ, down to the second level.
fn differences(ours: &WrapperSpec, theirs: &WrapperSpec) -> Vec<String> {
    let (ours, theirs) = (json!(ours), json!(theirs));
    let differing = |ours: &Value, theirs: &Value| {
        let fields = ours.as_object().into_iter().flatten();
        Vec::from_iter(
            fields
                .filter(|(name, field)| **field != theirs[*name])
                .map(|(name, _)| name.clone()),
        )
    };
    let paths = |name: String| match differing(&ours[&name], &theirs[&name]) {
        inner if inner.is_empty() => vec![format!("spec.{name}")],
        inner => inner
            .iter()
            .map(|inner| format!("spec.{name}.{inner}"))
            .collect(),
    };
    differing(&ours, &theirs)
        .into_iter()
        .flat_map(paths)
        .collect()
}

/// Returns the Wrapper, and a warning for each thing that it cannot express. Any other object is returned unchanged.
pub fn convert(
    validator: &Validator,
    draft: &Draft,
    namespace: &str,
) -> Result<(Value, Vec<String>), DraftError> {
    let Some(dialect) = validator
        .dialect(draft)
        .filter(|dialect| *dialect.names() != WrapperSpec::NAMES)
    else {
        let note = if draft.is_plain_work() {
            Some("metadata.labels: its label queues it without a Wrapper of yours, so this stays as it is".into())
        } else {
            let is_schedule = validator.is_schedule(draft);
            is_schedule
                .then(|| "spec.schedule: a Wrapper has no schedule, so this stays as it is".into())
        };
        return Ok((draft.object.clone(), Vec::from_iter(note)));
    };
    let (name, first) = (draft.name(), WrapperStatus::default());
    let spec_of = |namespace: &str, name: &str, record: &WrapperStatus| {
        let object = Validator::stored(draft, namespace, name)?;
        validator
            .translate(&**dialect, &object, record)
            .map(|translation| translation.spec)
    };
    let mut spec = spec_of(namespace, &name, &first)?;
    let differs = |other: Result<WrapperSpec, DraftError>| {
        other.map_or(true, |other| json!(other) != json!(spec))
    };
    if draft.meta("name").is_empty() && differs(spec_of(namespace, "other", &first)) {
        return Err(DraftError::GeneratedName);
    }
    let (mut metadata, mut lost) = (draft.object["metadata"].clone(), Vec::new());
    if draft.meta("namespace").is_empty()
        && differs(spec_of(&format!("not-{namespace:.50}"), &name, &first))
    {
        metadata["namespace"] = namespace.into();
        lost.push(format!(
            "its items hold their namespace, so the Wrapper is for {namespace} alone; -n chooses another"
        ));
    }
    let retry = spec_of(
        namespace,
        &name,
        &WrapperStatus {
            attempt: 2,
            retries: 1,
            ..first.clone()
        },
    )?;
    for field in differences(&spec, &retry) {
        let field = if field == "spec.items" {
            "the ids and names in its items"
        } else {
            &field
        };
        lost.push(format!(
            "a retry would change {field}, but a Wrapper's attempts are all alike"
        ));
    }
    let failure = WrapperStatus {
        state: State::Failed,
        reason: Reason::ItemFailed,
        retries_exhausted: true,
        ..first
    };
    let failed = spec_of(namespace, &name, &failure)?;
    if !differences(&spec, &failed).is_empty() {
        // Otherwise the pods of a failed run would keep running for as long as a successful one is retained.
        spec.retain.running_after_failure &= failed.retain.policy != RetainPolicy::Never;
        lost.push(
            "it has its own rule for what stays after a failure; the Wrapper's spec.retain is its rule for success"
                .into(),
        );
    }
    if let Some(backend) = &spec.backend {
        lost.push(format!(
            "it chooses {}, but a Wrapper takes its back end from its queue",
            backend.name
        ));
    }
    if dialect.uses_quota_trees()
        && metadata["labels"]
            .as_object()
            .is_some_and(|labels| !labels.is_empty())
    {
        lost.push(
            "metadata.labels: they choose no quota trees for a Wrapper; name such queues in spec.additionalQueues"
                .into(),
        );
    }
    if dialect.reruns_when_edited() {
        lost.push("an edit would run it again, but a Wrapper's items cannot be edited".into());
    }
    spec.items.retain(|item| {
        let kind = item.template.as_ref().and_then(|template| template.tree().ok()).as_ref().map(kind_of);
        let barred =
            kind.filter(|kind| dialect.own_kinds().contains(kind) && validator.settings.allowed.check(kind).is_err());
        lost.extend(barred.iter().map(|kind| {
            format!(
                "item {:?}: it is left out; if the controller has --allow-kind {kind}, give that flag here too",
                item.name
            )
        }));
        barred.is_none()
    });
    let names = WrapperSpec::NAMES;
    Ok((
        json!({"apiVersion": names.api_version(), "kind": names.kind, "metadata": metadata, "spec": written(&spec)}),
        lost,
    ))
}
