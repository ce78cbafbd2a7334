use muster_api::testing::yaml;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::*;
use crate::spark::{Language, Role, Setting};

/// The first key of each is the one to blame.
const REFUSED: &[&str] = &[
    "spark.driver.memory 1.5g",
    "spark.executor.memory 1k",
    "spark.executor.memoryOverhead -1g",
    "spark.driver.memoryOverheadFactor 0",
    "K.memoryOverheadFactor NaN",
    "spark.memory.offHeap.size 0; spark.memory.offHeap.enabled true",
    "spark.executor.cores 0.5",
    "spark.task.cpus 2",
    "K.driver.request.cores many",
    "K.executor.limit.cores 500m",
    "spark.executor.resource.gpu.amount 1",
    "spark.driver.resource.gpu.vendor nvidia.com",
    "spark.executor.instances 0",
    "spark.dynamicAllocation.enabled yes",
    "spark.dynamicAllocation.minExecutors 3; spark.dynamicAllocation.maxExecutors 2
     spark.dynamicAllocation.enabled true",
    "spark.executor.instances 3; spark.dynamicAllocation.maxExecutors 2; spark.dynamicAllocation.enabled true",
    "K.allocation.maxPendingPods 0",
    "K.allocation.pods.allocator replicaset",
    "K.allocation.pods.allocator deployment",
    "K.container.image",
    "K.container.image.pullPolicy Sometimes",
    "K.namespace other",
    "K.driver.pod.name My_Driver",
    "K.driver.label.spark-role executor",
    "K.executor.label.note two words",
    "K.executor.secrets.a.b /etc/a",
    "K.driver.secretKeyRef.A name",
    "K.driver.service.ipFamilies IPv5",
    "spark.ui.port 7078",
    "spark.blockManager.port 80",
    "spark.driver.bindAddress 0.0.0.0",
    "K.driver.volumes.csi.a.mount.path /a",
    "K.driver.volumes.emptyDir.a_b.mount.path /a",
    "K.driver.volumes.emptyDir.b.mount.path /a; K.driver.volumes.emptyDir.a.mount.path /a",
    "K.executor.volumes.emptyDir.a.options.sizeLimit 1g; K.executor.volumes.emptyDir.a.mount.path /a",
    "K.executor.volumes.persistentVolumeClaim.a.options.claimName OnDemand
     K.executor.volumes.persistentVolumeClaim.a.mount.path /a",
    "spark.jars local:///a.jar,/b.jar",
    "spark.files file:///a",
    "K.driver.pod.featureSteps org.example.Step",
    "K.executor.podTemplateFile s3a://bucket/pod.yaml",
    "K.authenticate.driver.oauthToken abc",
    "K.kerberos.krb5.path /etc/krb5.conf",
    "K.kerberos.tokenSecret.name tokens",
    "spark.kerberos.keytab /etc/keytab; spark.kerberos.principal alice",
    "K.pyspark.pythonVersion 2",
];

const IGNORED: &[&str] = &[
    "K.authenticate.submission.oauthToken abc",
    "K.context other",
    "K.submission.waitAppCompletion true",
    "K.file.upload.path s3a://bucket",
    "K.driver.pod.excludedFeatureSteps org.example.Step",
    "K.executor.pod.featureSteps org.example.Step",
    "K.driver.volumes.emptyDir.a.options.size 1Gi; K.driver.volumes.emptyDir.a.mount.path /a",
    "spark.submit.deployMode client",
    "spark.driver.host elsewhere",
    "spark.master yarn",
    "fs.s3a.secret.key abc",
];

fn first_key(settings: &str) -> String {
    full(settings.split(' ').next().unwrap())
}

#[test]
fn a_setting_that_cannot_work_is_refused_by_its_key() {
    for settings in REFUSED {
        let blamed = application(settings)
            .submit()
            .map_err(|problem| problem.setting)
            .err();
        assert_eq!(
            blamed,
            Some(Setting::Key(first_key(settings))),
            "{settings}"
        );
    }
}

#[test]
fn a_setting_that_has_no_effect_is_reported_by_its_key() {
    assert_eq!(warned(&submit("")), [""; 0]);
    for settings in IGNORED {
        assert_eq!(warned(&submit(settings)), [first_key(settings)]);
    }
}

#[test]
fn the_other_parts_of_an_application_are_refused_by_name() {
    let blamed = |edit: fn(&mut Application)| {
        let mut app = application("K.hadoop.configMapName a");
        edit(&mut app);
        app.submit().unwrap_err().setting
    };
    assert_eq!(blamed(|app| app.version = "2.4.5".into()), Setting::Version);
    assert_eq!(
        blamed(|app| app.program.resource = "/opt/pi.jar".into()),
        Setting::Resource
    );
    assert_eq!(
        blamed(|app| app.program = Program::default()),
        Setting::Resource
    );
    assert_eq!(
        blamed(|app| app.id = "a".repeat(64)),
        Setting::Key("spark.app.id".into())
    );
    assert_eq!(
        blamed(|app| app.hadoop_files = yaml("{a: b}")),
        Setting::Key(full("K.hadoop.configMapName"))
    );
    assert_eq!(
        blamed(|app| app.conf_files = yaml(r"spark-defaults.conf: spark.a C:\users")),
        Setting::ConfFiles
    );
    assert_eq!(
        blamed(|app| app.executor_template =
            yaml("{spec: {containers: [{resources: {limits: {cpu: 0.5}}}]}}")),
        Setting::Template(Role::Executor)
    );
}

#[test]
fn a_message_says_what_to_write_instead() {
    assert_eq!(
        application("spark.driver.memory 1.5g")
            .submit()
            .unwrap_err()
            .to_string(),
        "spark.driver.memory: it must be a whole number and a unit with no space between, such as 1536m or 2g"
    );
    let app = Application {
        driver_template: yaml("{spec: {containers: [{env: {A: b}}]}}"),
        ..application("")
    };
    assert_eq!(
        app.submit().unwrap_err().to_string(),
        "the driver's pod template: spec.containers[0].env must be a list"
    );
}

#[test]
fn the_files_extension_wins_over_the_declared_type() {
    let mut app = application("");
    app.program.language = Some(Language::Python);
    let submission = app.submit().unwrap();
    assert_eq!(warned(&submission), ["the application's type"]);
    assert_eq!(
        properties_of(&submission)["spark.kubernetes.resource.type"],
        "java"
    );
}

#[test]
fn no_problem_quotes_a_value() {
    for settings in REFUSED.iter().chain(IGNORED) {
        let mut app = application(settings);
        app.conf
            .insert(first_key(settings), "user:hunter2@host".into());
        app.conf.insert("password=hunter2".into(), String::new());
        app.conf_files = yaml(r#"spark-defaults.conf: "spark.key\nhunter2""#);
        assert!(
            !format!("{:?}", app.submit()).contains("hunter2"),
            "{settings}"
        );
    }
    assert!(
        !submit("K.authenticate.submission.oauthToken hunter2")
            .conf_map
            .to_string()
            .contains("hunter2")
    );
}

fn any_template() -> impl Strategy<Value = Value> {
    // 0 is the first container.
    const PATHS: &str = "metadata metadata/labels metadata/annotations spec spec/nodeSelector spec/volumes \
                         spec/nodeName spec/containers spec/schedulingGates spec/imagePullSecrets 0 0/name 0/env \
                         0/args 0/ports 0/volumeMounts 0/resources 0/resources/limits 0/resources/limits/cpu \
                         0/resources/requests";
    let values = vec![
        json!(null),
        json!(1),
        json!("a"),
        json!([]),
        json!([null]),
        json!([[]]),
        json!({"a": "b"}),
    ];
    (select(PATHS.split(' ').collect::<Vec<_>>()), select(values)).prop_map(|(path, value)| {
        let wrap = |inner: Value, key: &str| {
            if key == "0" {
                json!({"spec": {"containers": [inner]}})
            } else {
                json!({key: inner})
            }
        };
        path.rsplit('/').fold(value, wrap)
    })
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(1024))]

    #[test]
    fn any_settings_give_valid_items_or_a_problem(
        version in select(vec!["3.1", "3.5.7", "4.0.1", "4.2.0", "5", "latest", ""]),
        settings in vec(
            (select([REFUSED, IGNORED].concat()), "|0|1|2147483647|8191p|1e308|true|local:///a|a:b|[a-z]{1,3}|.{1,3}"),
            0..3,
        ),
    ) {
        let mut app = Application { version: version.into(), ..application("") };
        for (others, value) in settings {
            app.conf.extend(application(others).conf);
            app.conf.insert(first_key(others), value);
        }
        if let Ok(submission) = app.submit() {
            let refusal = items::validated(submission).err().map(|error| error.to_string());
            prop_assert!(refusal.as_ref().is_none_or(|refusal| refusal.contains("more than the limit")), "{refusal:?}");
        }
    }

    #[test]
    fn a_template_of_any_shape_gives_a_pod_or_is_refused_by_name(template in any_template()) {
        let app = Application { driver_template: template.clone(), executor_template: template, ..application("") };
        match app.submit() {
            Ok(submission) => prop_assert_eq!(&spark_container(&submission.driver)["image"], "spark"),
            Err(problem) => prop_assert!(matches!(problem.setting, Setting::Template(_))),
        }
    }
}
