use clap::Parser;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;

fn job(line: &str) -> Result<Job, SparkFlagError> {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        flags: SparkFlags,
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
    }
    let Line { flags, command } = Line::parse_from(line.split(' '));
    let load =
        |_: &str| Ok("spark.executor.memory 1g \r\nspark.a=file\r\nspark.b: file ".to_owned());
    flags.job(
        None,
        Some("example.com:5000/spark:4.0.1-java21"),
        &command,
        &load,
    )
}

fn spark_submit(line: &str) -> Result<(Value, Vec<String>), SparkFlagError> {
    job(line).map(|job| (job.application(), job.warnings))
}

/// A job whose flags have `DIR` for a folder with these files.
fn with_files(files: &[(&str, &[u8])], flags: &str) -> Result<Job, SparkFlagError> {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    job(&format!(
        "spark-submit {}",
        flags.replace("DIR", folder.path().to_str().unwrap())
    ))
}

#[test]
fn sparks_flags_win_over_conf_which_wins_over_the_file() {
    let line = "spark-submit --executor-memory 3g -c spark.executor.memory=2g --conf spark.a=x=y --properties-file f \
                --driver-java-options -Dx --supervise --class org.Pi local:///pi.jar --class 1";
    let (application, warnings) = spark_submit(line).unwrap();
    let (spec, keys) = (
        &application["spec"],
        [
            "spark.executor.memory",
            "spark.a",
            "spark.b",
            "spark.driver.extraJavaOptions",
        ],
    );
    assert_eq!(
        keys.map(|key| &spec["sparkConf"][key]),
        ["3g", "x=y", "file", "-Dx"]
    );
    assert_eq!(
        (&spec["mainClass"], &spec["driverArgs"]),
        (&json!("org.Pi"), &json!(["--class", "1"]))
    );
    assert_eq!(spec["runtimeVersions"]["sparkVersion"], "4.0.1");
    assert!(
        warnings.len() == 1 && warnings[0].starts_with("--supervise is ignored"),
        "{warnings:?}"
    );
}

#[test]
fn sparks_flags_that_cannot_work_are_refused_by_name() {
    for flag in ["--master yarn", "--deploy-mode client", "--kill a"] {
        let error = spark_submit(&format!("spark-submit {flag} local:///a.py"))
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(flag.split(' ').next().unwrap()),
            "{error}"
        );
    }
}

#[test]
fn local_files_are_shipped_byte_for_byte_and_other_uris_are_left_alone() {
    let files: [(_, &[u8]); 3] = [
        ("job.py", b"1\r\n"),
        ("lib/a b,c.zip", b"\xff\0"),
        ("data.txt", b""),
    ];
    let job = with_files(
        &files,
        "--py-files DIR/lib/*.zip,s3a://b/c.zip --files file://DIR/data.txt#d DIR/job.py",
    )
    .unwrap();
    let spec = &job.application()["spec"];
    assert_eq!(spec["pyFiles"], "file:///opt/spark/shipped/job.py");
    assert_eq!(
        spec["sparkConf"]["spark.submit.pyFiles"],
        "file:///opt/spark/shipped/a%20b%2Cc.zip,s3a://b/c.zip"
    );
    assert_eq!(
        spec["sparkConf"]["spark.files"],
        "file:///opt/spark/shipped/data.txt#d"
    );
    let [map] = &job.attachments[..] else {
        panic!("one ConfigMap holds them")
    };
    let volume = &spec["driverSpec"]["podTemplateSpec"]["spec"]["volumes"][0]["configMap"];
    assert_eq!(volume["name"], map["metadata"]["name"]);
    let items = volume["items"].as_array().unwrap().iter();
    let shipped = items.map(|item| {
        json!([
            item["path"],
            map["binaryData"][item["key"].as_str().unwrap()]
        ])
    });
    assert_eq!(
        Value::from_iter(shipped),
        json!([["a b,c.zip", "/wA="], ["data.txt", ""], ["job.py", "MQ0K"]])
    );
}

#[test]
fn what_cannot_be_shipped_is_refused_with_its_name() {
    let half = vec![0; 1 << 19];
    let files: [(_, &[u8]); 4] = [
        ("a.bin", &half),
        ("b.bin", &half),
        ("job.py", b"1"),
        ("old/job.py", b"2"),
    ];
    assert!(
        with_files(
            &files,
            "--files DIR/a.bin,DIR/b.bin,DIR/a.bin local:///job.py"
        )
        .is_ok()
    );
    for (flags, words) in [
        (
            "--files DIR/*.bin",
            "b.bin, the files to ship are more than the limit of 1 MiB",
        ),
        (
            "--files /dev/zero",
            "/dev/zero, the files to ship are more than the limit",
        ),
        ("--py-files DIR/old/job.py", "are called job.py"),
        ("--py-files DIR/old", "old is a folder"),
        ("--jars DIR/*.jar", "*.jar is not on your disk"),
    ] {
        let error = with_files(&files, &format!("{flags} DIR/job.py"))
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn a_keytab_goes_into_a_secret_and_nowhere_else() {
    let files: [(_, &[u8]); 2] = [("jo.keytab", b"secret"), ("krb5.conf", b"[realms]")];
    let flags = "--keytab DIR/jo.keytab --principal jo@A -c spark.kubernetes.kerberos.krb5.path=DIR/krb5.conf local:///a.py";
    let submitter = Submitter {
        namespace: "team".into(),
        ..Submitter::default()
    };
    let made = with_files(&files, flags)
        .unwrap()
        .driver(submitter)
        .unwrap();
    let all = made.owned.iter().chain([&made.driver]);
    let holders = Vec::from_iter(all.filter(|object| object.to_string().contains("c2VjcmV0")));
    assert_eq!(
        Vec::from_iter(holders.iter().map(|object| &object["kind"])),
        ["Secret"]
    );
    let volumes = made.driver["spec"]["volumes"].to_string();
    assert!(
        volumes.contains(holders[0]["metadata"]["name"].as_str().unwrap())
            && volumes.contains("-krb5"),
        "{volumes}"
    );
}

#[test]
fn a_driver_and_its_executors_are_labelled_and_the_properties_come_last() {
    let driver = |flags: &str, queue: Option<&str>| {
        let submitter = Submitter {
            namespace: "team".into(),
            queue: queue.map(Into::into),
            ..Submitter::default()
        };
        job(&format!("spark-submit {flags}local:///a.py"))
            .unwrap()
            .driver(submitter)
            .unwrap()
    };
    let by_setting = "-c spark.kubernetes.driver.label.muster.dev/queue=a ";
    for (made, queue) in [
        (driver("", None), ""),
        (driver(by_setting, None), "a"),
        (driver(by_setting, Some("b")), "b"),
    ] {
        let pod = &made.driver;
        assert_eq!(pod["metadata"]["labels"]["muster.dev/queue"], queue);
        let properties = made.owned.last().unwrap()["data"]["spark.properties"]
            .as_str()
            .unwrap();
        assert!(
            properties.contains(&format!("executor.label.muster.dev/queue={queue}\n")),
            "{properties}"
        );
    }
}
