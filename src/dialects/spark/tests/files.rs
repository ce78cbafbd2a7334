use muster_api::testing::yaml;
use proptest::prelude::*;

use super::*;
use crate::spark::{Setting, object_names};

#[test]
fn spark_defaults_apply_beneath_the_settings_and_other_files_are_mounted() {
    let mut app = application("spark.driver.memory 2g");
    app.conf_files = yaml(
        r#"{spark-defaults.conf: "spark.driver.memory 8g\nspark.executor.instances 5", log4j2.properties: a,
            spark.properties: "spark.driver.memory 9g"}"#,
    );
    let submission = app.submit().unwrap();
    assert_eq!(properties_of(&submission)["spark.driver.memory"], "2g");
    assert_eq!(submission.executors.as_ref().unwrap().scale.minimum, 5);
    let files: Vec<_> = submission.conf_map["data"]
        .as_object()
        .unwrap()
        .keys()
        .collect();
    assert_eq!(files, ["log4j2.properties", "spark.properties"]);
    assert_eq!(warned(&submission), ["the Spark conf directory"]);
}

#[test]
fn packages_get_a_writable_ivy_folder_unless_one_is_named() {
    let submission = submit("spark.jars.packages a:b:1");
    let mounts = spark_container(&submission.driver)["volumeMounts"]
        .as_array()
        .unwrap();
    assert!(
        mounts
            .iter()
            .any(|mount| mount["mountPath"] == properties_of(&submission)["spark.jars.ivy"])
    );
    assert_eq!(properties_of(&submission)["spark.jars.packages"], "a:b:1");
    assert!(
        !submit("spark.jars.packages a:b:1; spark.jars.ivy /tmp/ivy")
            .driver
            .to_string()
            .contains("ivy")
    );
}

#[test]
fn pods_get_no_service_variables_unless_their_template_asks() {
    let app = Application {
        driver_template: yaml("{spec: {enableServiceLinks: true}}"),
        ..application("")
    };
    let submission = app.submit().unwrap();
    assert_eq!(submission.driver["spec"]["enableServiceLinks"], true);
    assert_eq!(
        template_of(&submission)["spec"]["enableServiceLinks"],
        false
    );
}

#[test]
fn an_older_spark_gets_a_warning_and_hadoops_files_through_the_template() {
    let app = Application {
        version: "3.3.1".into(),
        hadoop_files: yaml("{core-site.xml: a}"),
        ..application("")
    };
    let submission = app.submit().unwrap();
    assert_eq!(warned(&submission), ["the Spark version"]);
    assert_eq!(
        template_of(&submission)["spec"]["volumes"][0]["configMap"]["name"],
        app.names.hadoop_map
    );
}

#[test]
fn the_driver_looks_for_a_main_class_only_in_a_jar_that_it_fetches() {
    let mut app = application("");
    app.program.main_class.clear();
    assert_eq!(app.submit().unwrap_err().setting, Setting::MainClass);
    app.program.resource = "s3a://a/pi.jar".into();
    let expected: Value =
        yaml("[driver, --properties-file, /opt/spark/conf/spark.properties, 's3a://a/pi.jar']");
    assert_eq!(
        spark_container(&app.submit().unwrap().driver)["args"],
        expected
    );
}

#[test]
fn the_ui_port_is_known_unless_it_is_off_or_random() {
    let ports = [
        "",
        "spark.ui.port 80",
        "spark.ui.port 0",
        "spark.ui.enabled false",
    ]
    .map(|each| submit(each).ui_port);
    assert_eq!(ports, [Some(4040), Some(80), None, None]);
}

#[test]
fn more_than_a_config_map_holds_is_refused() {
    let mut app = application("");
    app.conf.insert("spark.long".into(), "x".repeat(1 << 20));
    assert_eq!(app.submit().unwrap_err().setting, Setting::Conf);
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(256))]

    #[test]
    fn a_value_never_becomes_another_setting(value in "(\n|\r|\\\\|spark.driver.memory=9g|.){0,8}") {
        let mut app = application("");
        app.conf.insert("spark.a".into(), value.clone());
        let mut written = properties_of(&app.submit().unwrap());
        prop_assert_eq!(written.remove("spark.a"), Some(value));
        prop_assert_eq!(written, properties_of(&submit("")));
    }

    #[test]
    fn any_objects_name_gives_valid_and_distinct_names(prefix in "[a-z0-9]{1,30}([.-][a-z0-9]{1,30}){0,7}") {
        let made = Names::with_prefix(&prefix);
        prop_assert!(object_names::is_dns_label(&made.service) && made.service.starts_with(char::is_alphabetic));
        let maps = std::collections::BTreeSet::from([&made.conf_map, &made.template_map, &made.hadoop_map]);
        prop_assert_eq!(maps.len(), 3);
        prop_assert!(maps.into_iter().chain([&made.driver, &made.claims]).all(|name| object_names::is_object_name(name)));
    }
}
