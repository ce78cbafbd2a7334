use proptest::prelude::*;

use super::*;

/// The driver's memory and an executor's.
fn memory(version: &str, file: &str, settings: &str) -> [String; 2] {
    let mut app = Application {
        version: version.into(),
        ..application(settings)
    };
    app.program.resource = format!("local:///{file}");
    let submission = app.submit().unwrap();
    [
        &submission.driver,
        &submission.executors.as_ref().unwrap().shape,
    ]
    .map(|pod| {
        let resources = &spark_container(pod)["resources"];
        assert_eq!(
            resources["requests"]["memory"],
            resources["limits"]["memory"]
        );
        resources["requests"]["memory"].as_str().unwrap().to_owned()
    })
}

#[test]
fn python_and_r_get_a_larger_overhead_than_the_jvm() {
    assert_eq!(memory("4.0.1", "a.jar", ""), ["1408Mi", "1408Mi"]);
    assert_eq!(
        memory("4.0.1", "a.py", "spark.executor.memory 2g"),
        ["1433Mi", "2867Mi"]
    );
    assert_eq!(
        memory("3.5.7", "a.R", "spark.driver.memory 4g"),
        ["5734Mi", "1433Mi"]
    );
}

#[test]
fn a_given_overhead_beats_the_roles_factor_which_beats_the_shared_one() {
    let factors = "K.memoryOverheadFactor 1; spark.driver.memoryOverheadFactor 0.5";
    assert_eq!(memory("4.0.1", "a.py", factors), ["1536Mi", "2048Mi"]);
    assert_eq!(
        memory(
            "4.0.1",
            "a.py",
            &format!("{factors}; spark.driver.memoryOverhead 0m")
        )[0],
        "1024Mi"
    );
}

#[test]
fn the_overhead_is_cut_from_a_double() {
    let settings = "spark.driver.memory 1500m; spark.driver.memoryOverheadFactor 0.29";
    assert_eq!(memory("4.0.1", "a.jar", settings)[0], "1934Mi");
}

#[test]
fn only_executors_add_off_heap_memory_and_only_pythons_add_its_own() {
    let settings = "spark.executor.pyspark.memory 256m; spark.memory.offHeap.size 134217728";
    assert_eq!(memory("4.0.1", "a.py", settings), ["1433Mi", "1689Mi"]);
    assert_eq!(
        memory(
            "4.0.1",
            "a.jar",
            &format!("{settings}; spark.memory.offHeap.enabled TRUE")
        ),
        ["1408Mi", "1536Mi"]
    );
}

#[test]
fn the_least_overhead_can_be_set_from_spark_4_on() {
    let settings = "spark.executor.minMemoryOverhead 1g";
    assert_eq!(memory("4.0.0-preview2", "a.jar", settings)[1], "2048Mi");
    assert_eq!(memory("3.5.7", "a.jar", settings)[1], "1408Mi");
}

#[test]
fn the_cpu_request_is_the_cores_unless_it_is_given() {
    let submission =
        submit("spark.driver.cores 2; spark.executor.cores 4; K.executor.request.cores 0.5");
    assert_eq!(
        spark_container(&submission.driver)["resources"]["requests"]["cpu"],
        "2"
    );
    let resources = &spark_container(&submission.executors.as_ref().unwrap().shape)["resources"];
    assert_eq!(
        (&resources["requests"]["cpu"], &resources["limits"]["cpu"]),
        (&"500m".into(), &Value::Null)
    );
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(256))]

    #[test]
    fn every_spelling_of_a_size_gives_the_same_pod_and_a_heap_that_the_jvm_reads(
        gibibytes in 1_u64..4096,
        (unit, per_gibibyte) in prop::sample::select(
            vec![("", 1024), ("g", 1), ("GB", 1), ("Gi", 1), ("MiB", 1024), ("k", 1 << 20), ("b", 1 << 30)],
        ),
    ) {
        let settings = format!("spark.driver.memory {}{unit}", gibibytes * per_gibibyte);
        let plain = format!("spark.driver.memory {gibibytes}g");
        prop_assert_eq!(memory("3.5.7", "a.py", &settings), memory("3.5.7", "a.py", &plain));
        let written = &properties_of(&submit(&settings))["spark.driver.memory"];
        let readable = [format!("{gibibytes}g"), format!("{}m", gibibytes * 1024)];
        prop_assert!(readable.contains(written));
    }
}
