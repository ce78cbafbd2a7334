//! Which back end decides for a wrapper, and what its author should know about that.

use muster_api::{BackendSpec, BackendStatus, System, WrapperSpec};
use muster_workload::item::{Source, ValidatedItems};

use super::registry;

/// The queue's choice wins, since a manifest must not get round the system that limits its queue. `labelled` is the
/// wrapper's label for a LocalQueue. Also returns what of the manifest is ignored.
pub fn choose(
    of_queue: Option<&BackendSpec>,
    of_manifest: Option<&BackendSpec>,
    queue: &str,
    labelled: Option<&String>,
) -> Option<(BackendStatus, Option<String>)> {
    let chosen = of_queue.or(of_manifest)?;
    let (name, same) = (
        chosen.name,
        of_manifest.filter(|own| own.name == chosen.name),
    );
    let asked = same
        .and_then(|own| own.queue.as_ref())
        .or(labelled.filter(|_| name == System::Kueue));
    let (default_queue, default_scheduler) = match name {
        System::Kueue => ("default", ""),
        System::Volcano => ("default", "volcano"),
        System::YuniKorn => (queue, "yunikorn"),
        System::Coscheduling => ("", "scheduler-plugins-scheduler"),
    };
    let theirs = chosen
        .queue
        .as_ref()
        .or(asked)
        .filter(|_| name != System::Coscheduling);
    let status = BackendStatus {
        name,
        queue: theirs.map_or(default_queue, String::as_str).into(),
        scheduler_name: chosen
            .scheduler_name
            .as_deref()
            .unwrap_or(default_scheduler)
            .into(),
        object_name: String::new(),
        integrated: same.is_some_and(|own| own.integrated && own.queue.as_ref() == theirs),
    };
    let ignored = match (of_manifest, asked) {
        (Some(own), _) if same.is_none() && !own.integrated => Some(format!(
            "its choice of {} is ignored: queue {queue} hands its work to {name}",
            own.name
        )),
        (_, Some(asked)) if name == System::Coscheduling => Some(format!(
            "the queue {asked:?} is ignored: Coscheduling has no queues"
        )),
        (_, Some(asked)) if *asked != status.queue => Some(format!(
            "{name}'s queue {asked:?} is ignored: queue {queue} hands its work to {:?}",
            status.queue
        )),
        _ => None,
    };
    Some((status, ignored))
}

/// What the back end cannot enforce.
pub fn caveats(
    backend: &BackendStatus,
    spec: &WrapperSpec,
    validated: &ValidatedItems,
) -> Vec<String> {
    let (system, mut caveats) = (backend.name, Vec::new());
    let placement = [
        ("flavors", !spec.flavors.is_empty()),
        ("topology", spec.topology.is_some()),
    ];
    for (field, _) in placement.iter().filter(|(_, is_set)| *is_set) {
        caveats.push(format!(
            "its choice of {field} is ignored, since {system} decides where pods go"
        ));
    }
    for item in &validated.items {
        for group in &item.groups {
            let which = || format!("item {:?}, task group {:?}", item.name, group.name);
            if group.topology.is_some() {
                caveats.push(format!(
                    "{}: topology is ignored, since {system} decides where pods go",
                    which()
                ));
            }
            if !group.is_rendered && group.source != Source::BookingOnly && !backend.integrated {
                let limit = match system {
                    System::Kueue => {
                        "get a flavor's nodes, and wait for quota, only if their maker gates them"
                    }
                    _ => "reach that scheduler only if their maker sends them there",
                };
                caveats.push(format!(
                    "{}: something else makes its pods, so under {system} they {limit}",
                    which()
                ));
            }
        }
    }
    caveats.extend(
        registry::of(system)
            .caveats(validated)
            .into_iter()
            .filter(|_| !backend.integrated),
    );
    caveats
}
