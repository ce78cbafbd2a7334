use muster_api::testing::seeded;
use muster_api::{PastAttempt, Reason, Span, State, Time};
use muster_workload::testing::owner;
use proptest::prelude::*;

use super::super::application::id;
use super::*;

fn property(translation: &Translation, key: &str) -> Option<String> {
    let map = object(translation, "spark-conf");
    let mut lines = map["data"]["spark.properties"].as_str().unwrap().lines();
    lines.find_map(|line| Some(line.strip_prefix(key)?.strip_prefix('=')?.replace('\\', "")))
}

fn command(translation: &Translation) -> String {
    let args: Vec<String> = serde_json::from_value(
        object(translation, "driver")["spec"]["containers"][0]["args"].take(),
    )
    .unwrap();
    args[3..].join(" ")
}

fn for_attempt(fields: &str, attempt: u32, record: &WrapperStatus) -> Translation {
    let (object, owner, config_maps) = (&read(&manifest(fields)), &owner(), &Default::default());
    Apache::default()
        .translate(&Context {
            object,
            owner,
            record,
            attempt,
            config_maps,
            trees: &Default::default(),
        })
        .unwrap()
}

#[test]
fn the_driver_has_the_original_operators_name_labels_and_defaults() {
    let translation = translate("");
    let driver = object(&translation, "driver");
    assert_eq!(driver["metadata"]["name"], "train-0-driver");
    assert_eq!(driver["spec"]["containers"][0]["image"], "spark:4.0.1");
    for labelled in [driver, object(&translation, "driver-service")] {
        assert_eq!(
            labelled["metadata"]["labels"]["spark.operator/spark-app-name"],
            "train"
        );
    }
    assert_eq!(
        property(&translation, "spark.authenticate").unwrap(),
        "true"
    );
    assert_eq!(translation.warnings, [""; 0]);
    assert_eq!(
        property(
            &translate("sparkConf: {spark.authenticate: 'false'}"),
            "spark.authenticate"
        )
        .unwrap(),
        "false"
    );
    let prefixed = translate("sparkConf: {spark.master.url.prefix: 'own://'}");
    assert_eq!(
        property(&prefixed, "spark.master").unwrap(),
        "own://https://kubernetes.default.svc"
    );
}

#[test]
fn ended_executors_stay_only_if_they_are_static_run_once_and_belong_to_no_set() {
    let deletes = |fields| {
        property(
            &translate(fields),
            "spark.kubernetes.executor.deleteOnTermination",
        )
    };
    assert_eq!(deletes("").unwrap(), "false");
    assert_eq!(
        deletes("sparkConf: {spark.dynamicAllocation.enabled: 'True'}"),
        None
    );
    assert_eq!(
        deletes("sparkConf: {spark.kubernetes.allocation.pods.allocator: statefulset}"),
        None
    );
    assert_eq!(
        deletes("applicationTolerations: {restartConfig: {restartPolicy: OnFailure}}"),
        None
    );
}

#[test]
fn the_first_file_is_the_program_and_the_rest_go_with_it() {
    let jvm = translate(
        "jars: 'local:///a.jar, local:///b.jar', sparkConf: {spark.jars: 'local:///c.jar'}, driverArgs: [x]",
    );
    assert_eq!(command(&jvm), "--class org.example.Main local:///a.jar x");
    assert_eq!(
        property(&jvm, "spark.jars").unwrap(),
        "local:///c.jar,local:///a.jar,local:///b.jar"
    );

    let runner = "org.apache.spark.deploy.PythonRunner";
    for (class, listed) in [
        (runner, "local:///b.zip"),
        ("", "local:///a.py,local:///b.zip"),
    ] {
        let python = translate(&format!(
            "jars: '', mainClass: '{class}', pyFiles: 'local:///a.py,local:///b.zip'"
        ));
        assert_eq!(command(&python), format!("--class {runner} local:///a.py"));
        assert_eq!(property(&python, "spark.submit.pyFiles").unwrap(), listed);
    }
    let r = translate("jars: '', mainClass: '', sparkRFiles: 'local:///a.R'");
    assert_eq!(
        command(&r),
        "--class org.apache.spark.deploy.RRunner local:///a.R"
    );
    assert_eq!(
        command(&translate("jars: ''")),
        "--class org.example.Main spark-internal"
    );
}

#[test]
fn a_history_server_books_no_executors() {
    let translation =
        translate("jars: '', mainClass: org.apache.spark.deploy.history.HistoryServer");
    assert!(
        translation
            .spec
            .items
            .iter()
            .all(|item| item.name != "executors")
    );
}

#[test]
fn spark_4_2_gets_its_network_policy() {
    let policy = object(
        &translate("runtimeVersions: {sparkVersion: 4.2.0}"),
        "network-policy",
    );
    assert_eq!(
        policy["spec"]["podSelector"]["matchLabels"]["spark-app-selector"],
        "train-0"
    );
}

#[test]
fn privilege_escalation_is_forbidden_unless_the_container_says_otherwise() {
    let inits = "[{name: a}, {name: b, securityContext: {allowPrivilegeEscalation: true}}, \
                 {name: c, securityContext: {privileged: true}}]";
    let driver = object(
        &translate(&format!(
            "driverSpec: {{podTemplateSpec: {{spec: {{initContainers: {inits}}}}}}}"
        )),
        "driver",
    );
    let allowed = |list: &str, at: usize| {
        driver["spec"][list][at]["securityContext"]["allowPrivilegeEscalation"].as_bool()
    };
    assert_eq!(allowed("containers", 0), Some(false));
    assert_eq!(
        [0, 1, 2].map(|at| allowed("initContainers", at)),
        [Some(false), Some(true), None]
    );
}

#[test]
fn a_fault_names_the_manifests_own_field() {
    let cases = [
        ("deploymentMode: ClientMode", "spec.deploymentMode"),
        (
            "sparkConf: {spark.executor.memory: 1.5g}",
            "spec.sparkConf[spark.executor.memory]",
        ),
        (
            "sparkConf: {spark.app.id: 'a b'}",
            "spec.sparkConf[spark.app.id]",
        ),
        ("jars: /app.jar", "spec.jars"),
        ("jars: 'local:///a.jar,/b.jar'", "spec.jars"),
        (
            "sparkConf: {spark.jars: /b.jar}",
            "spec.jars or spec.sparkConf[spark.jars]",
        ),
        ("jars: '', pyFiles: main.py", "spec.pyFiles"),
        (
            "jars: '', mainClass: org.apache.spark.deploy.PythonRunner",
            "spec.jars, spec.pyFiles or spec.mainClass",
        ),
        ("mainClass: ''", "spec.mainClass"),
        (
            "runtimeVersions: {sparkVersion: 2.4.8}",
            "spec.runtimeVersions.sparkVersion",
        ),
        (
            "executorSpec: {podTemplateSpec: {spec: {containers: 3}}}",
            "spec.executorSpec.podTemplateSpec",
        ),
    ];
    for (fields, field) in cases {
        assert_eq!(refused(fields), field, "{fields}");
    }
}

#[test]
fn what_has_no_effect_is_named() {
    let cases = [
        ("files: 'local:///a'", "spec.files"),
        (
            "runtimeVersions: {scalaVersion: '2.13'}",
            "spec.runtimeVersions.scalaVersion",
        ),
        ("pyFiles: 'local:///a.py'", "spec.pyFiles"),
        ("jars: '', pyFiles: 'local:///a.py'", "spec.mainClass"),
        (
            "sparkConf: {spark.kubernetes.namespace: other}",
            "spec.sparkConf[spark.kubernetes.namespace]",
        ),
        ("sparkConf: {hive.x: a}", "spec.sparkConf[hive.x]"),
    ];
    for (fields, field) in cases {
        assert_eq!(warned(fields), [field], "{fields}");
    }
}

#[test]
fn each_attempt_has_its_own_id_and_one_submit_time() {
    let ended_at = Time::default() + Span::seconds(7);
    let past = PastAttempt {
        attempt: 1,
        admitted_at: ended_at,
        ended_at,
        reason: Reason::ItemFailed,
        message: "".into(),
    };
    let waiting = WrapperStatus {
        attempt: 1,
        history: vec![past],
        ..WrapperStatus::default()
    };
    let running = WrapperStatus {
        attempt: 2,
        state: State::Running,
        admitted_at: Some(ended_at + Span::seconds(9)),
        ..waiting.clone()
    };
    for record in [&waiting, &running] {
        let second = for_attempt("", 2, record);
        assert_eq!(property(&second, "spark.app.id").unwrap(), "train-1");
        assert_eq!(property(&second, "spark.app.submitTime").unwrap(), "7000");
    }
    let own = "sparkConf: {spark.app.id: My_Id}";
    assert_eq!(property(&translate(own), "spark.app.id").unwrap(), "My_Id");
    assert_eq!(
        object(&for_attempt(own, 2, &waiting), "driver")["metadata"]["name"],
        "my-id-1-driver"
    );
}

#[test]
fn suspension_holds_back_an_attempt_and_stops_none() {
    assert!(translate("suspend: true").spec.suspend);
    let running = for_attempt(
        "suspend: true",
        1,
        &WrapperStatus {
            attempt: 1,
            state: State::Running,
            ..Default::default()
        },
    );
    assert!(!running.spec.suspend && running.warnings[0].starts_with("spec.suspend"));
}

#[test]
fn a_long_name_is_hashed_as_by_the_original_operator() {
    assert_eq!(
        id("team", &"a".repeat(44), 0),
        format!("{}-0", "a".repeat(44))
    );
    assert_eq!(
        id("team", &"a".repeat(45), 0),
        "aaaaaaaaa-569eex532zt6m944uisu8qzueir2dnz0x1py"
    );
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn any_name_gives_a_short_valid_id_for_each_attempt(name in "[a-z0-9]{1,9}([-.][a-z0-9]{1,9}){0,20}", number in 0..u32::MAX) {
        let this = id("team", &name, number);
        prop_assert!(this.len() <= 46 && this != id("team", &name, number + 1));
        prop_assert!(this.split('.').all(|part| !part.is_empty() && !part.starts_with('-') && !part.ends_with('-')));
    }

    #[test]
    fn no_message_quotes_a_value(
        field in prop::sample::select(vec![
            "/jars", "/pyFiles", "/files", "/mainClass", "/proxyUser", "/sparkConf/spark.app.id", "/sparkConf/token",
            "/sparkConf/spark.driver.memory", "/sparkConf/spark.kubernetes.namespace", "/sparkConf/spark.jars",
            "/sparkConf/spark.master.url.prefix", "/sparkConf/spark.kubernetes.authenticate.oauthToken",
        ]),
        value in "(|s3a://u:|/|a )hunter2(|@host/a.jar|,b|\n)",
    ) {
        let (mut object, (parent, key)) = (manifest(""), field.rsplit_once('/').unwrap());
        object["spec"].pointer_mut(parent).unwrap()[key] = value.into();
        let said = first_spec(&Apache::default(), &read(&object)).map(|translation| translation.warnings);
        let said = format!("{said:?}");
        prop_assert!(!said.contains("hunter2"), "{}", said);
    }
}
