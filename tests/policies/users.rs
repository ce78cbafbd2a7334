//! Who is recorded as the submitter, and that nobody can name another.

use crate::harness::*;
use crate::labs::*;
use crate::work::*;

const USER: &str = "muster.dev/user";

fn naming(object: Value, user: impl Into<Value>) -> Value {
    object.set("metadata.annotations", json!({USER: user.into()}))
}

fn user_of(object: &Value) -> &Value {
    &object["metadata"]["annotations"][USER]
}

/// Someone with the role `edit`, who may also submit wrappers.
struct Editor<'a> {
    s: &'a Scenario,
    name: &'static str,
    api: Api,
}

impl<'a> Editor<'a> {
    fn new(s: &'a Scenario, name: &'static str) -> Self {
        let user = format!("--user={name}");
        s.kubectl(
            &["create", "rolebinding", name, "--clusterrole=edit", &user],
            "",
        )
        .unwrap();
        s.lab.wait("the rights", || {
            s.kubectl(
                &[
                    "auth",
                    "can-i",
                    "create",
                    "wrappers.muster.dev",
                    "--as",
                    name,
                ],
                "",
            )
        });
        let api = Api::connect(&s.kubeconfig(Some(name)));
        Self { s, name, api }
    }

    fn create(&self, object: &Value) -> Result<Value, String> {
        let path = Kind::of(object).path(&self.s.namespace);
        self.api
            .call("POST", &path, object)
            .map_err(|refusal| refusal.message)
    }

    fn patch(&self, object: &Value, patch: &Value) -> Result<Value, String> {
        let path = self.s.path(Kind::of(object), object.name());
        self.api
            .call("PATCH", &path, patch)
            .map_err(|refusal| refusal.message)
    }

    /// A mutating policy puts the right name back, and a validating one refuses.
    #[track_caller]
    fn cannot_forge(&self, answer: Result<Value, String>, holder: &str, right: &str) {
        match answer {
            Ok(stored) => assert_eq!(user_of(stored.at(holder)), right, "{stored}"),
            Err(refusal) => assert_mentions(refusal, &[self.name, "may not name another user"]),
        }
    }
}

fn each_kind(name: &str) -> [Value; 5] {
    let held = gated(template());
    [
        gang(name, 1, template()),
        app_wrapper(name, [untracked(config_map("a"))]),
        labelled(job(name, 1, held.clone())),
        labelled(deployment(name, 0, held.clone())),
        labelled(pod(name, held)),
    ]
}

#[test]
fn nobody_submits_or_takes_over_work_in_the_name_of_another() {
    in_both_modes(|s| {
        let [ana, ben] = ["ana", "ben"].map(|name| Editor::new(s, name));
        for work in each_kind("forged") {
            ben.cannot_forge(ben.create(&naming(work, "ana")), "", "ben");
        }
        for work in each_kind("own") {
            let stored = ana.create(&naming(work, "ana")).unwrap();
            ben.cannot_forge(ben.patch(&stored, &naming(json!({}), "cy")), "", "ana");
            let edited = ben.patch(&stored, &label("colour", "red")).unwrap();
            assert_eq!(user_of(&edited), "ana");
        }
    });
}

#[test]
fn a_name_from_before_the_work_was_queued_counts_for_nothing() {
    in_both_modes(|s| {
        let ben = Editor::new(s, "ben");
        let outside = naming(deployment("server", 0, gated(template())), "ana");
        let stored = ben.create(&outside).unwrap();
        ben.cannot_forge(ben.patch(&stored, &labelled(json!({}))), "", "ben");
    });
}

#[test]
fn a_cron_job_cannot_make_jobs_in_the_name_of_another() {
    in_both_modes(|s| {
        let (ben, holder) = (Editor::new(s, "ben"), "spec.jobTemplate");
        let nightly = labelled(cron_job("nightly", gated(template())));
        let forged = nightly.set(holder, naming(labelled(json!({})), "ana"));
        ben.cannot_forge(ben.create(&forged), holder, "ben");
    });
}

#[test]
fn the_api_server_records_the_submitter_and_keeps_the_name() {
    let s = MUTATING.shared();
    let ana = Editor::new(&s, "ana");
    for work in each_kind("work") {
        let stored = ana.create(&work).unwrap();
        assert_eq!(user_of(&stored), "ana", "{stored}");
        let erased = ana.patch(&stored, &naming(json!({}), Value::Null));
        assert_eq!(user_of(&erased.unwrap()), "ana");
    }
    let nightly = ana.create(&labelled(cron_job("nightly", template())));
    assert_eq!(user_of(nightly.unwrap().at("spec.jobTemplate")), "ana");
    let unqueued = ana.create(&job("free", 0, template())).unwrap();
    assert_eq!(user_of(&unqueued), &Value::Null);
}

#[test]
fn an_administrator_restores_work_with_its_user() {
    in_both_modes(|s| {
        for work in each_kind("restored") {
            assert_eq!(user_of(&s.try_out(&naming(work, "ana")).unwrap()), "ana");
        }
    });
}
