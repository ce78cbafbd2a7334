use serde_json::{Value, json};

use crate::api::{Span, Time};
use crate::dialect::kubeflow;
use crate::engine::Engine;
use crate::engine::protocol::{Act, Api, Event, Input, Output, Purpose, Reply, Request, Source};
use crate::options::Options;
use crate::testing::raw;

/// A leader that has a running Kubeflow application in its caches, and no pod.
fn engine_without_the_driver() -> Engine {
    let (settings, now) = (Options { no_policy: true, ..Options::default() }.settings().unwrap(), Time::default());
    let position = settings.dialects.iter().position(|dialect| *dialect.names() == kubeflow::NAMES).unwrap();
    let mut definition = settings.dialects[position].definition();
    definition["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
    let application = "{metadata: {namespace: a, name: pi, uid: pi, resourceVersion: '1'}, spec: {}, \
                       status: {applicationState: {state: RUNNING}, submissionID: theirs}}";
    let mut engine = Engine::new(settings);
    engine.lead(Default::default(), now);
    for _ in 0..3 {
        for output in engine.run(now) {
            match output {
                Output::Watch(feed, _) => {
                    let object = match feed.source {
                        Source::Definition(Api::Dialect(at)) if at == position => Some(raw(&definition.to_string())),
                        Source::Objects(_) => Some(raw(application)),
                        _ => None,
                    };
                    let events = object.map(Event::Applied).into_iter().chain([Event::Listed]);
                    events.for_each(|event| engine.handle(Input::Watched(feed.clone(), event), now));
                }
                Output::Discover(kind) => engine.handle(Input::Discovered(kind, Ok(None)), now),
                Output::Send(purpose, _) => engine.handle(Input::Replied(purpose, Reply::Lost(String::new())), now),
                Output::Unwatch(_) => {}
            }
        }
    }
    engine
}

/// The one request that it sends for the application.
fn request(engine: &mut Engine, now: Time) -> (Purpose, Request) {
    let mut sent = Vec::from_iter(engine.run(now).into_iter().filter_map(|output| match output {
        Output::Send(purpose, request) if purpose.key.uid == "pi" => Some((purpose, request)),
        _ => None,
    }));
    assert_eq!(sent.len(), 1, "{sent:?}");
    sent.remove(0)
}

#[test]
fn an_application_fails_for_a_missing_driver_only_once_a_live_list_has_none() {
    let (mut engine, mut now) = (engine_without_the_driver(), Time::default());
    let list = |items: Value| Reply::Done { body: json!({"items": items}).to_string(), warnings: Vec::new() };
    let driver = json!({"metadata": {"namespace": "a", "name": "pi-driver", "uid": "driver"}});
    for reply in [list(json!([driver])), Reply::Lost(String::new()), list(json!([]))] {
        now = now + Span::seconds(60);
        let (purpose, request) = request(&mut engine, now);
        assert!(matches!(purpose.act, Act::ConfirmAbsent(_)), "{request:?}");
        engine.handle(Input::Replied(purpose, reply), now);
    }
    let written: Value = serde_json::from_str(&request(&mut engine, now).1.body).unwrap();
    let failed = json!({"state": "FAILED", "errorMessage": "driver pod not found"});
    assert_eq!(written["status"]["applicationState"], failed);
}
