//! The `muster.dev/...` labels and annotations by which an object of any dialect sets what its own spec cannot.

use muster_api::{ParseError, WrapperSpec, labels};
use muster_workload::view::Meta;

use crate::error::{AtField, SpecError};
use crate::placement;

/// Fills in fields that the spec leaves unset. If one value is invalid, the others are still applied.
pub fn apply_overrides(spec: &mut WrapperSpec, meta: &Meta) -> Result<(), SpecError> {
    let mut result = Ok(());
    spec.queue = spec
        .queue
        .take()
        .or(meta.label_or_annotation(labels::QUEUE).map(str::to_owned));
    if spec.priority.is_none() && spec.priority_class_name.is_none() {
        match meta
            .label_or_annotation(labels::PRIORITY)
            .map(|text| text.trim().parse().map_err(|_| text))
        {
            Some(Ok(priority)) => spec.priority = Some(priority),
            Some(Err(text)) => result = Err(ParseError::Integer(text.into())).at(labels::PRIORITY),
            None => {
                spec.priority_class_name = meta
                    .label_or_annotation(labels::PRIORITY_CLASS)
                    .map(str::to_owned)
            }
        }
    }
    match meta
        .label_or_annotation(labels::SUSPEND)
        .map(|text| text.trim().parse::<bool>().map_err(|_| text))
    {
        Some(Ok(suspend)) => spec.suspend |= suspend,
        Some(Err(text)) => result = Err(ParseError::Boolean(text.into())).at(labels::SUSPEND),
        None => {}
    }
    let timeouts = &mut spec.timeouts;
    let fields = [
        (labels::PENDING_TIMEOUT, &mut timeouts.pending),
        (labels::START_TIMEOUT, &mut timeouts.start),
        (labels::RUN_TIMEOUT, &mut timeouts.run),
    ];
    for (key, field) in fields.into_iter().filter(|(_, field)| field.is_none()) {
        match meta
            .label_or_annotation(key)
            .map(|text| text.trim().parse())
            .transpose()
        {
            Ok(timeout) => *field = timeout,
            Err(cause) => result = Err(SpecError::Parse(cause).at(key)),
        }
    }
    result
        .and(placement::apply_flavors(spec, meta))
        .and(placement::apply_topology(spec, meta))
}

#[cfg(test)]
mod tests {
    use muster_api::Span;
    use muster_api::testing::yaml;

    use super::*;

    #[test]
    fn marks_fill_only_what_the_spec_leaves_open() {
        let mut spec = WrapperSpec {
            priority: Some(1),
            ..WrapperSpec::default()
        };
        let meta = "{labels: {muster.dev/queue: a, muster.dev/priority: '9'}, annotations: {muster.dev/run-timeout: 1m}}";
        apply_overrides(&mut spec, &yaml(meta)).unwrap();
        assert_eq!(
            (spec.queue, spec.priority, spec.timeouts.run),
            (Some("a".into()), Some(1), Some(Span::seconds(60)))
        );
    }

    #[test]
    fn a_bad_mark_is_named() {
        let error = apply_overrides(
            &mut WrapperSpec::default(),
            &yaml("labels: {muster.dev/start-timeout: soon}"),
        );
        assert!(
            error
                .unwrap_err()
                .to_string()
                .starts_with("muster.dev/start-timeout: \"soon\" is not a duration")
        );
    }
}
