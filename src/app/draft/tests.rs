use clap::Parser;
use muster_api::testing::yaml;
use muster_workload::testing::job;
use proptest::prelude::*;

use super::*;
use crate::app::manifest;
use crate::app::options::Options;

const SPARK: &str = "apiVersion: sparkoperator.k8s.io/v1beta2\nkind: SparkApplication\nmetadata: {name: pi}\nspec:\n  \
                     type: Python\n  sparkVersion: 4.0.1\n  image: spark\n  mainApplicationFile: local:///pi.py\n  \
                     executor: {instances: 2}\n  driver:\n    cores: 1\n";

fn with_drafts<T>(text: &str, test: impl FnOnce(&Validator, Vec<Draft>) -> T) -> T {
    let trees = manifest::parse("in.yaml", text).unwrap();
    let objects = trees
        .iter()
        .flat_map(|tree| manifest::objects(&Cursor::root("in.yaml", tree)).unwrap());
    let drafts = Vec::from_iter(objects.map(|object| Draft::of(&object).unwrap()));
    let validator = Validator::new(Options::default().settings().unwrap(), &drafts);
    test(&validator, wrap(&validator, drafts).unwrap().0)
}

fn request(text: &str) -> Result<Vec<String>, String> {
    with_drafts(text, |validator, drafts| {
        let last = drafts.last().unwrap();
        Ok(validator
            .validate(last, "team")
            .map_err(|error| last.says(&error))?
            .unwrap()
            .request())
    })
}

fn converted(text: &str) -> (Value, Vec<String>) {
    with_drafts(text, |validator, drafts| {
        convert(validator, &drafts[0], "team").unwrap()
    })
}

fn named_job(pods: u32, requests: &str) -> String {
    job(pods, requests).replacen('{', "{metadata: {name: train}, ", 1)
}

#[test]
fn plain_objects_become_one_wrapper_and_an_account_stays_beside_it() {
    let other = |kind| {
        format!(
            "{{apiVersion: v1, kind: {kind}, metadata: {{name: train, uid: old}}, status: {{}}}}\n---\n"
        )
    };
    with_drafts(
        &[
            other("Service"),
            other("ServiceAccount"),
            named_job(2, "cpu: 1"),
        ]
        .concat(),
        |_, drafts| {
            assert_eq!(
                Vec::from_iter(drafts.iter().map(Draft::reference)),
                ["serviceaccount/train", "wrapper.muster.dev/train"]
            );
            let items = &drafts[1].object["spec"]["items"];
            assert_eq!(
                items[0],
                yaml::<Value>(
                    "{name: train, template: {apiVersion: v1, kind: Service, metadata: {name: train}}}"
                )
            );
            assert_eq!(items[1]["name"], "train-job");
        },
    );
}

#[test]
fn the_request_is_the_most_that_runs_at_once() {
    let items = format!(
        "[{{name: a, template: {}}}, {{name: b, after: [a], template: {}}}]",
        job(4, "cpu: 1"),
        job(1, "cpu: 2, memory: 1Gi")
    );
    assert_eq!(
        request(&format!(
            "{{apiVersion: muster.dev/v1alpha1, kind: Wrapper, metadata: {{name: w}}, spec: {{items: {items}}}}}"
        ))
        .unwrap(),
        ["a: 4 pods, cpu 1 each", "b: 1 pod, cpu 2, memory 1Gi", "the gang: 4 pods, cpu 4, memory 1Gi in all"]
    );
}

#[test]
fn the_controllers_errors_get_their_lines() {
    let error = request(&format!("{SPARK}    memory: 1.5g\n")).unwrap_err();
    assert!(
        error.starts_with("in.yaml:12: spec.driver.memory: "),
        "{error}"
    );
    let error = request(
        "apiVersion: batch/v1\nkind: Job\nmetadata: {name: a}\nspec:\n  template: {spec: {containers: [{name: a}]}}\n  parallelism: -1",
    );
    assert!(
        error
            .as_ref()
            .unwrap_err()
            .starts_with("in.yaml:6: item \"a\": spec.parallelism"),
        "{error:?}"
    );
}

#[test]
fn a_converted_application_asks_for_the_same_and_names_no_wrappers_uid() {
    let (wrapper, lost) = converted(SPARK);
    assert_eq!(request(&wrapper.to_string()), request(SPARK));
    assert!(
        !wrapper
            .to_string()
            .contains(muster_api::labels::WRAPPER_UID)
    );
    assert_eq!(
        wrapper["metadata"],
        json!({"name": "pi", "namespace": "team"})
    );
    assert!(
        lost.iter()
            .any(|loss| loss.contains("the ids and names in its items")),
        "{lost:?}"
    );
}

#[test]
fn a_converted_wrapper_says_only_what_is_not_the_default() {
    let spec = format!(
        "{{priority: 5, resources: {{GenericItems: [{{generictemplate: {}}}]}}}}",
        named_job(1, "cpu: 1")
    );
    let (wrapper, _) = converted(&format!(
        "{{apiVersion: mcad.ibm.com/v1beta1, kind: AppWrapper, metadata: {{name: a}}, spec: {spec}}}"
    ));
    let (backoff, unplaced) = (
        json!({"initial": "20s", "growth": "Constant"}),
        json!({"reasons": ["StartTimeout"], "limit": 3}),
    );
    assert_eq!(
        wrapper["spec"]["restart"],
        json!({"limit": -1, "backoff": backoff, "rules": [unplaced]})
    );
    assert_eq!(
        (&wrapper["spec"]["priority"], wrapper["spec"].get("suspend")),
        (&json!(5), None)
    );
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(512))]

    #[test]
    fn the_kubelet_expands_nothing_in_an_argument(text in "[$()A]{0,10}") {
        let (escaped, mut expanded) = (generate::literal(&text), String::new());
        let mut chars = escaped.chars().peekable();
        while let Some(c) = chars.next() {
            if c == '$' && chars.next_if_eq(&'$').is_none() {
                prop_assert_ne!(chars.peek(), Some(&'('));
            }
            expanded.push(c);
        }
        prop_assert_eq!(expanded, text);
    }
}

const QUEUED: &str = "labels: {muster.dev/queue: a}";
const POD: &str = "{containers: [{name: a, image: a, resources: {requests: {cpu: 1}}}]}";

#[test]
fn labelled_plain_work_is_not_wrapped_and_is_held_once() {
    let (template, gate) = (
        format!("template: {{spec: {POD}}}"),
        "/schedulingGates/0/name",
    );
    for (kind, rest, held) in [
        (
            "batch/v1, kind: Job",
            format!("{QUEUED}}}, spec: {{{template}}}"),
            "/spec/suspend".into(),
        ),
        (
            "apps/v1, kind: Deployment",
            format!("{QUEUED}}}, spec: {{{template}}}"),
            format!("/spec/template/spec{gate}"),
        ),
        (
            "v1, kind: Pod",
            format!("{QUEUED}}}, spec: {POD}"),
            format!("/spec{gate}"),
        ),
        (
            "batch/v1, kind: CronJob",
            format!("}}, spec: {{jobTemplate: {{metadata: {{{QUEUED}}}, spec: {{{template}}}}}}}"),
            "/spec/jobTemplate/spec/suspend".into(),
        ),
    ] {
        let text = format!("{{apiVersion: {kind}, metadata: {{name: a, {rest}}}");
        assert_eq!(request(&text).unwrap()[1], "the gang: 1 pod, cpu 1 in all");
        let (object, notes) = converted(&text);
        assert!(
            object == yaml::<Value>(&text) && notes[0].contains("stays as it is"),
            "{object}"
        );
        let mut draft = Draft::new(object);
        let queue = Some("b".into());
        QueueingFlags {
            queue,
            ..QueueingFlags::default()
        }
        .apply(&mut draft);
        assert_eq!([draft.hold(), draft.hold()], [true, false], "{kind}");
        assert!(draft.object.pointer(&held).is_some(), "{}", draft.object);
        assert!(
            draft
                .object
                .to_string()
                .contains(r#""labels":{"muster.dev/queue":"b"}"#)
        );
    }
}

#[test]
fn a_gang_of_pods_is_checked_once_and_as_a_whole() {
    let check = |sizes: [u32; 2], namespace| {
        let pod = |(index, size)| {
            let marks = format!(
                "labels: {{muster.dev/group: g}}, annotations: {{muster.dev/group-size: '{size}'}}"
            );
            format!(
                "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: p{index}, {marks}}}, spec: {POD}}}\n"
            )
        };
        with_drafts(
            &String::from_iter((0..).zip(sizes).map(pod)),
            |validator, drafts| {
                let first = validator
                    .validate(&drafts[0], namespace)
                    .map_err(|error| error.to_string())?
                    .unwrap();
                assert!(validator.validate(&drafts[1], namespace).unwrap().is_none());
                Ok::<_, String>((first.request().pop().unwrap(), first.warnings.concat()))
            },
        )
    };
    assert_eq!(
        check([2, 2], "team").unwrap(),
        ("the gang: 2 pods, cpu 2 in all".into(), String::new())
    );
    assert!(
        check([3, 3], "team")
            .unwrap()
            .1
            .contains("only 2 of its gang's 3 pods")
    );
    assert!(check([2, 3], "team").unwrap_err().contains("disagree"));
    assert!(
        check([2, 2], "kube-system")
            .unwrap_err()
            .contains("system namespace")
    );
}

#[test]
fn the_flag_for_flavors_reaches_the_spec_of_every_kind_of_work() {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        queueing: QueueingFlags,
    }
    let parse = |words: &str| Line::try_parse_from(words.split(' ')).map(|line| line.queueing);
    let flags = parse("submit --flavor h100,a100 --flavor spot").unwrap();
    let plain = named_job(1, "cpu: 1").replace("train", &format!("train, {QUEUED}"));
    for text in [named_job(1, "cpu: 1"), SPARK.into(), plain] {
        with_drafts(&text, |validator, mut drafts| {
            flags.apply(&mut drafts[0]);
            let validated = validator.validate(&drafts[0], "team").unwrap().unwrap();
            assert_eq!(
                validated.translated.translation.spec.flavors,
                ["h100", "a100", "spot"]
            );
            flags.check_applied(&validated).unwrap();
        });
    }
    for bad in ["H100", "a,,b", "a@b"] {
        let error = parse(&format!("submit --flavor {bad}")).err().unwrap();
        assert!(error.to_string().contains("a flavor's name"), "{error}");
    }
}
