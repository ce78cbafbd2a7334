use muster_api::wrapper_definition;
use proptest::prelude::*;
use serde_json::json;

use super::*;

fn read(bytes: &[u8]) -> Result<Vec<Value>, ManifestError> {
    let (trees, mut all) = (parse("in.yaml", &decode("in.yaml", bytes)?)?, Vec::new());
    for tree in &trees {
        all.extend(
            objects(&Cursor::root("in.yaml", tree))?
                .iter()
                .map(Object::value),
        );
    }
    Ok(all)
}

fn field(text: &str) -> Value {
    read(format!("apiVersion: v1\nkind: A\nx: {text}\n").as_bytes()).unwrap()[0]["x"].take()
}

fn findings(text: &str) -> Findings {
    let trees = parse("in.yaml", text).unwrap();
    Kinds::new(&[wrapper_definition(), muster_api::queue_definition()])
        .check(&objects(&Cursor::root("in.yaml", &trees[0])).unwrap()[0])
}

#[test]
fn two_objects_read_the_same_however_they_were_saved() {
    let plain = "apiVersion: v1\nkind: A\ntext: |\n  é😀/\n---\napiVersion: v1\nkind: A\n";
    let (first, second) = (
        r#"{"apiVersion":"v1","kind":"A","text":"é\ud83d\ude00\/\n"}"#,
        r#"{"apiVersion":"v1","kind":"A"}"#,
    );
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let forms = [
        plain.into(),
        windows.clone().into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("---\n# none\n---\n{plain}---\n").into(),
        format!("{first}\n{second}").into(),
        format!("{{\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"List\",\n\t\"items\": [{first}, {second}]\n}}").into(),
        Vec::from("{apiVersion: v1, kind: AList, items: [{text: \"é😀/\\n\"}, {labels: ~}]}"),
    ];
    let expected = [
        json!({"apiVersion": "v1", "kind": "A", "text": "é😀/\n"}),
        json!({"apiVersion": "v1", "kind": "A"}),
    ];
    for form in forms {
        assert_eq!(
            read(&form).unwrap(),
            expected,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

/// The right sides are what kubectl 1.34 makes of the left.
#[test]
fn doubtful_values_read_as_kubectl_reads_them() {
    assert_eq!(
        field("[yes, No, on, OFF, y, n, 'yes']"),
        json!([true, false, true, false, true, false, "yes"])
    );
    assert_eq!(
        field("[0644, 0o17, 0x1F, 0b11, 1_000, 1e3, 089, 1.0, +1, .5]"),
        json!([420, 15, 31, 3, 1000, 1000, 89, 1, 1, 0.5])
    );
    assert_eq!(
        field("[é, yEs, &a oN, *a, tRUE, TRUE, Off]"),
        json!(["é", "yEs", "oN", "oN", "tRUE", true, false])
    );
    assert_eq!(
        field("{nO: fAlse, a: &a yEs, b: *a}"),
        json!({"nO": "fAlse", "a": "yEs", "b": "yEs"})
    );
    assert_eq!(
        field("[1:30, 2001-01-01, !!str 1, ~]"),
        json!(["1:30", "2001-01-01", "1", null])
    );
    assert_eq!(
        field("{on: 1, 010: 2, a: 3, a: 4}"),
        json!({"true": 1, "8": 2, "a": 4})
    );
    let merged = field(
        "[&a {a: 1}, &b {a: 3, b: 3}, {a: 2, <<: *a}, {<<: *a, a: 2}, {<<: [*a, *b]}, {<<: *a, a: ~}]",
    );
    assert_eq!(
        merged.as_array().unwrap()[2..],
        [
            json!({"a": 1}),
            json!({"a": 2}),
            json!({"a": 1, "b": 3}),
            json!({})
        ]
    );
}

#[test]
fn what_cannot_be_read_is_named_with_its_line() {
    let cases: [(&[u8], _); 5] = [
        (
            b"kind: A\nname: caf\xe9",
            "in.yaml:2: this is not UTF-8 text",
        ),
        (
            b"kind: A\napiversion: v1",
            "in.yaml:2: apiversion: unknown field; did you mean apiVersion?",
        ),
        (
            b"{\"apiVersion\": \"v1\", \"kind\": \"A\"}\n\n{\"kind\": \"A\"}",
            "in.yaml:3: apiVersion: is missing",
        ),
        (b"- a", "in.yaml:1: expected an object"),
        (b"a: 1\nb: [", "in.yaml:2: "),
    ];
    for (bytes, expected) in cases {
        let error = read(bytes).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_misspelt_name_gets_the_nearest_one() {
    let spec = |field: &str| {
        format!(
            "apiVersion: muster.dev/v1alpha1\nkind: Wrapper\nspec:\n  items: [{{name: a}}]\n  {field}"
        )
    };
    let template = |text: &str| {
        format!(
            "apiVersion: muster.dev/v1alpha1\nkind: Wrapper\nspec:\n  items:\n  - name: a\n    template: {text}"
        )
    };
    let container = |text: &str| {
        template(&format!(
            "{{apiVersion: v1, kind: Pod, spec: {{containers: [{{{text}}}]}}}}"
        ))
    };
    let cases = [
        (spec("qeueu: a"), "in.yaml:5: spec.qeueu: unknown field"),
        (
            spec("priorty: 1"),
            "in.yaml:5: spec.priorty: unknown field; did you mean priority?",
        ),
        (
            spec("makeRoom: reserve"),
            "spec.makeRoom: unknown value \"reserve\"; did you mean Reserve?",
        ),
        (
            spec("makeRoom: no"),
            "spec.makeRoom: it must be one of Never, Reserve, Preempt",
        ),
        (
            spec("timeouts: {run: 90}"),
            "spec.timeouts.run: it must be a duration such as 90s, 1h30m or 2d",
        ),
        (
            spec("restart: {limit: -2}"),
            "spec.restart.limit: it must be at least -1",
        ),
        (
            spec("queue: a b"),
            "spec.queue: it must match ^[A-Za-z0-9_-]+(\\.[A-Za-z0-9_-]+)*$",
        ),
        (
            "{apiVersion: muster.dev/v1alpha1, kind: Wraper}".into(),
            "kind: muster.dev/v1alpha1 has no Wraper; did you mean Wrapper?",
        ),
        (
            "{apiVersion: muster.dev/v1, kind: Wrapper}".into(),
            "did you mean muster.dev/v1alpha1?",
        ),
        (
            template("{apiVersion: v1, kind: Job}"),
            "in.yaml:6: spec.items[0].template.apiVersion: v1 has no Job; did you mean batch/v1?",
        ),
        (
            container("resorces: {}"),
            "containers[0].resorces: unknown field; did you mean resources?",
        ),
        (
            container("env: [{name: A, value: no}]"),
            "value: it must be text, but YAML reads it as true or false; put it in quotes",
        ),
        (
            container("resources: {limits: {memory: 1GB}}"),
            "such as 2, 500m or 4Gi",
        ),
    ];
    for (text, expected) in cases {
        let errors = findings(&text).errors;
        assert!(
            errors.len() == 1 && errors[0].ends_with(expected),
            "{errors:?}\n{text}"
        );
    }
    let newer = findings(&container(
        "somethingNew: 1, resources: {limits: {cpu: 0.5}}",
    ));
    assert_eq!((newer.errors.len(), newer.warnings.len()), (0, 1));
    assert_eq!(
        findings(&template(
            "{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, any: 1}"
        )),
        Findings::default()
    );
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(512))]

    #[test]
    fn any_text_that_is_printed_reads_back_as_text(text in "(?i:y|n|yes|no|on|off|null|~)|[-+0-9._:exob]{1,6}|[a-z #:'\"\n\t|>-]{0,12}") {
        let object = json!({"apiVersion": "v1", "kind": "A", "x": {&text: [&text]}});
        prop_assert_eq!(read(serde_saphyr::to_string(&object).unwrap().as_bytes()).unwrap(), [object]);
    }
}

#[test]
fn json_objects_in_a_row_know_their_lines() {
    let trees = parse("in.yaml", "{\"a\": 1}\n\n{\"b\": 1,\n\"b\": 2}").unwrap();
    assert_eq!(
        overridden(&Cursor::root("in.yaml", &trees[1])),
        ["in.yaml:4: b: it is also on line 3, which is ignored"]
    );
}

#[test]
fn bad_flavors_levels_and_pools_of_a_queue_are_named_with_their_lines() {
    let errors = |spec: &str| {
        findings(&format!(
            "apiVersion: muster.dev/v1alpha1\nkind: Queue\nspec:\n  {spec}"
        ))
        .errors
    };
    assert_eq!(
        errors("flavors: [{name: a, max: {cpu: 1}}, {name: b}]"),
        [""; 0]
    );
    for (spec, words) in [
        (
            "flavors:\n  - name: a\n  - name: b\n  - name: a",
            "in.yaml:7: spec.flavors[2].name: an earlier entry has the same name",
        ),
        (
            "flavors: [{name: H100}]",
            "spec.flavors[0].name: it must match",
        ),
        (
            "flavors: [{max: {cpu: 1}}]",
            "spec.flavors[0].name: is missing",
        ),
        (
            "flavors: [{name: a, lendingLimit: {cpu: lots}}]",
            "it must be a quantity",
        ),
        (
            "flavors: [{name: a, nodeSelectors: {}}]",
            "did you mean nodeSelector?",
        ),
        (
            "topologyLevels: ['']",
            "spec.topologyLevels[0]: it must not be empty",
        ),
        (
            "elasticPools: [{provisioningParameters: {a: 1}}]",
            "put it in quotes",
        ),
    ] {
        let found = errors(spec);
        assert!(
            matches!(&found[..], [only] if only.contains(words)),
            "{found:?}"
        );
    }
}
