//! Starts an engine for a unit test.

use serde_json::json;

use super::Engine;
use super::protocol::{Api, Event, Input, Output, Purpose, Request, Source};
use crate::api::Time;
use crate::api::crd::Names;
use crate::options::Options;
use crate::testing::raw;

/// A leader in a cluster that has only these objects of one dialect, and its first requests, which are unanswered.
pub fn leader(names: &Names, objects: &[String]) -> (Engine, Vec<(Purpose, Request)>) {
    let (settings, now) = (Options { no_policy: true, ..Options::default() }.settings().unwrap(), Time::default());
    let position = settings.dialects.iter().position(|dialect| dialect.names() == names).unwrap();
    let mut definition = settings.dialects[position].definition();
    definition["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    let (mut engine, mut sent) = (Engine::new(settings), Vec::new());
    engine.lead(Default::default(), now);
    for _ in 0..3 {
        for output in engine.run(now) {
            match output {
                Output::Watch(feed, _) => {
                    let listed = match feed.source {
                        Source::Definition(Api::Dialect(at)) if at == position => &[definition.to_string()][..],
                        Source::Objects(_) => objects,
                        _ => &[],
                    };
                    let events = listed.iter().map(|object| Event::Applied(raw(object))).chain([Event::Listed]);
                    events.for_each(|event| engine.handle(Input::Watched(feed.clone(), event), now));
                }
                Output::Discover(kind) => engine.handle(Input::Discovered(kind, Ok(None)), now),
                Output::Send(purpose, request) => sent.push((purpose, request)),
                Output::Unwatch(_) => {}
            }
        }
    }
    (engine, sent)
}
