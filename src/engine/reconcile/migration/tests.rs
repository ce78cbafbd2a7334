use muster_api::{Span, Time};
use muster_dialects::kubeflow;
use serde_json::{Value, json};

use crate::engine::Engine;
use crate::protocol::{Action, Input, Output, Purpose, Reply, Request};
use crate::testing::leader;

/// A leader that has a running Kubeflow application in its caches, and no pod.
fn engine_without_the_driver() -> Engine {
    let application = "{metadata: {namespace: a, name: pi, uid: pi, resourceVersion: '1'}, spec: {}, \
                       status: {applicationState: {state: RUNNING}, submissionID: theirs}}";
    let (mut engine, sent) = leader(&kubeflow::NAMES, &[application.into()]);
    for (purpose, _) in sent {
        engine.handle(
            Input::Replied(purpose, Reply::Lost(String::new())),
            Time::default(),
        );
    }
    engine
}

/// The one request that it sends for the application.
fn request(engine: &mut Engine, now: Time) -> (Purpose, Request) {
    let mut sent = Vec::from_iter(
        engine
            .run(now)
            .into_iter()
            .filter_map(|output| match output {
                Output::Send(purpose, request) if purpose.key.uid == "pi" => {
                    Some((purpose, request))
                }
                _ => None,
            }),
    );
    assert_eq!(sent.len(), 1, "{sent:?}");
    sent.remove(0)
}

#[test]
fn an_application_fails_for_a_missing_driver_only_once_a_live_list_has_none() {
    let (mut engine, mut now) = (engine_without_the_driver(), Time::default());
    let list = |items: Value| Reply::Done {
        body: json!({"items": items}).to_string(),
        warnings: Vec::new(),
    };
    let driver = json!({"metadata": {"namespace": "a", "name": "pi-driver", "uid": "driver"}});
    for reply in [
        list(json!([driver])),
        Reply::Lost(String::new()),
        list(json!([])),
    ] {
        now = now + Span::seconds(60);
        let (purpose, request) = request(&mut engine, now);
        assert!(
            matches!(purpose.action, Action::ConfirmAbsent(_)),
            "{request:?}"
        );
        engine.handle(Input::Replied(purpose, reply), now);
    }
    let written: Value = serde_json::from_str(&request(&mut engine, now).1.body).unwrap();
    let failed = json!({"state": "FAILED", "errorMessage": "driver pod not found"});
    assert_eq!(written["status"]["applicationState"], failed);
}
