//! Starts an engine for a unit test.

use muster_api::Time;
use muster_api::crd::Names;
use muster_dispatch::{Gang, GangBuilder};
use muster_workload::item::{AllowedKinds, ValidatedItems};
use muster_workload::testing::raw;
use serde_json::json;

use crate::engine::Engine;
use crate::protocol::{Action, Event, Input, Output, Purpose, Reply, Request, Source};
use crate::settings::{Api, Scope, Settings};

/// The settings of a controller whose only flags allow these further kinds.
pub fn settings(kinds: &[&str]) -> Settings {
    let mut allowed = AllowedKinds::default();
    kinds
        .iter()
        .for_each(|kind| allowed.allow(kind.parse().unwrap()).unwrap());
    let dialects = muster_dialects::all(
        &Default::default(),
        Default::default(),
        Default::default(),
        &allowed,
    );
    Settings {
        dialects,
        allowed,
        scope: Scope::All,
        default_queue: true,
        requires_policy: true,
        quota_preemption: false,
        plain: Default::default(),
        drivers: Default::default(),
    }
}

/// The gang of these items in a queue and a cluster that add nothing to their pods.
pub fn gang(validated: &ValidatedItems) -> Gang {
    let builder = GangBuilder {
        namespace: "team",
        wrapper: "train",
        queue: &Default::default(),
        defaults: Default::default(),
        priority_classes: &Default::default(),
        runtime_classes: &Default::default(),
        devices: &Default::default(),
        topology: None,
        plural: &|_| None,
    };
    builder.gang(validated, &Default::default())
}

/// A leader in a cluster that has only these objects of one dialect, and its first requests about them, which are unanswered.
pub fn leader(names: &Names, objects: &[String]) -> (Engine, Vec<(Purpose, Request)>) {
    let (settings, now) = (
        Settings {
            requires_policy: false,
            ..settings(&[])
        },
        Time::default(),
    );
    let position = settings
        .dialects
        .iter()
        .position(|dialect| dialect.names() == names)
        .unwrap();
    let mut definition = settings.dialects[position].definition();
    definition["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    let (mut engine, mut sent) = (Engine::new(settings), Vec::new());
    engine.lead(Default::default(), now);
    for _ in 0..3 {
        for output in engine.run(now) {
            match output {
                Output::Watch(watch, _) => {
                    let listed = match watch.source {
                        Source::Definition(Api::Dialect(at)) if at == position => {
                            &[definition.to_string()][..]
                        }
                        Source::Objects(_) => objects,
                        _ => &[],
                    };
                    let events = listed
                        .iter()
                        .map(|object| Event::Applied(raw(object)))
                        .chain([Event::Listed]);
                    events
                        .for_each(|event| engine.handle(Input::Watched(watch.clone(), event), now));
                }
                Output::Discover(kind) => engine.handle(Input::Discovered(kind, Ok(None)), now),
                Output::Send(purpose, _) if purpose.action == Action::ListUsage => {
                    let (body, warnings) =
                        (json!({"metadata": {}, "items": []}).to_string(), Vec::new());
                    engine.handle(Input::Replied(purpose, Reply::Done { body, warnings }), now);
                }
                Output::Send(purpose, request) => sent.push((purpose, request)),
                Output::Unwatch(_) => {}
            }
        }
    }
    (engine, sent)
}
