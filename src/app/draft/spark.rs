//! `spark-submit`'s command line as a SparkApplication of the Apache API, which takes Spark's settings as they are.

use std::collections::BTreeMap;

use muster_dialects::spark::read_properties;
use serde_json::{Value, json};

use super::generate::{generated, literal};
use super::image::pair;
use crate::app::manifest;
use crate::app::manifest::{Cursor, LoadError, ManifestError};

const IMAGE: &str = "spark.kubernetes.container.image";
const DRIVER_IMAGE: &str = "spark.kubernetes.driver.container.image";

/// Flags that only stand for a setting.
const SETTINGS: [(&str, &str); 19] = [
    ("master", "spark.master"),
    ("deploy-mode", "spark.submit.deployMode"),
    ("jars", "spark.jars"),
    ("packages", "spark.jars.packages"),
    ("exclude-packages", "spark.jars.excludes"),
    ("repositories", "spark.jars.repositories"),
    ("py-files", "spark.submit.pyFiles"),
    ("files", "spark.files"),
    ("archives", "spark.archives"),
    ("driver-memory", "spark.driver.memory"),
    ("driver-cores", "spark.driver.cores"),
    ("driver-java-options", "spark.driver.extraJavaOptions"),
    ("driver-library-path", "spark.driver.extraLibraryPath"),
    ("driver-class-path", "spark.driver.extraClassPath"),
    ("executor-memory", "spark.executor.memory"),
    ("executor-cores", "spark.executor.cores"),
    ("num-executors", "spark.executor.instances"),
    ("principal", "spark.kerberos.principal"),
    ("keytab", "spark.kerberos.keytab"),
];

/// Flags that Muster has no use for: whether each takes a value, and whether it is ignored or refused.
const UNUSED: [(&str, bool, Result<&str, &str>); 7] = [
    (
        "total-executor-cores",
        true,
        Ok("it is for Spark's standalone master; use --num-executors"),
    ),
    (
        "supervise",
        false,
        Ok("it is for Spark's standalone master"),
    ),
    (
        "load-spark-defaults",
        false,
        Ok("no spark-defaults.conf is read; give it with --properties-file"),
    ),
    ("verbose", false, Ok("--dry-run -o yaml shows all settings")),
    ("remote", true, Err("Spark Connect needs no submission")),
    ("kill", true, Err("use muster delete")),
    ("status", true, Err("use muster describe")),
];

const HEADING: &str = "spark-submit's flags";

/// The flags of the two tables that were given, with their values.
#[derive(Clone, Default, PartialEq)]
struct Listed(BTreeMap<&'static str, String>);

impl clap::Args for Listed {
    fn augment_args(command: clap::Command) -> clap::Command {
        let flag = |name: &'static str| {
            clap::Arg::new(name)
                .long(name)
                .overrides_with(name)
                .help_heading(HEADING)
        };
        let settings = SETTINGS.map(|(name, key)| {
            flag(name)
                .value_name("VALUE")
                .allow_hyphen_values(true)
                .help(format!("Set the Spark setting `{key}`"))
        });
        let unused = UNUSED.map(|(name, has_value, _)| {
            let flag = flag(name)
                .hide(true)
                .short((name == "verbose").then_some('v'));
            if has_value {
                flag
            } else {
                flag.action(clap::ArgAction::Set)
                    .num_args(0)
                    .default_missing_value("")
            }
        });
        command.args(settings).args(unused)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Listed {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        let names = SETTINGS
            .iter()
            .map(|flag| flag.0)
            .chain(UNUSED.iter().map(|flag| flag.0));
        Ok(Self(
            names
                .filter_map(|name| Some((name, matches.get_one::<String>(name)?.clone())))
                .collect(),
        ))
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| self.0.extend(given.0))
    }
}

#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = HEADING)]
pub struct SparkFlags {
    /// The application's main class
    #[arg(long, value_name = "NAME")]
    class: Option<String>,
    /// A Spark setting. May be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair)]
    conf: Vec<(String, String)>,
    /// A file of Spark settings on your disk. Flags override its settings. May be repeated
    #[arg(long, value_name = "FILE", alias = "extra-properties-file")]
    properties_file: Vec<String>,
    /// The user that the application acts as towards Hadoop
    #[arg(long, value_name = "NAME")]
    proxy_user: Option<String>,
    /// The version of Spark in the image [default: the version in the image's tag]
    #[arg(long, value_name = "VERSION")]
    spark_version: Option<String>,
    #[command(flatten)]
    listed: Listed,
}

#[derive(Debug, thiserror::Error)]
pub enum SparkFlagError {
    #[error("name the application after the flags, such as local:///opt/app.py")]
    NoApplication,
    #[error("give Spark's image with --image or --conf {IMAGE}=...")]
    NoImage,
    #[error("--{flag} cannot work here: {advice}")]
    Unsupported {
        flag: &'static str,
        advice: &'static str,
    },
    #[error("--deploy-mode: the driver runs in the cluster, so only cluster can work")]
    DeployMode,
    #[error("--master: only k8s://... and local[N] can work; or leave it out")]
    Master,
    #[error("{file}:{line}: a bad \\u escape; write a backslash as two")]
    BadEscape { file: String, line: usize },
    #[error("{0} holds no pod template")]
    NoPodTemplate(String),
    #[error(transparent)]
    File(#[from] LoadError),
    #[error(transparent)]
    PodTemplate(#[from] ManifestError),
}

/// Gives the text of a file on the user's disk.
pub type Load<'a> = &'a dyn Fn(&str) -> Result<String, LoadError>;

/// The first number such as `4.0.1` in an image's tag that can be a Spark release.
fn version_of(image: &str) -> Option<&str> {
    let tag = image
        .split('@')
        .next()?
        .rsplit('/')
        .next()?
        .split_once(':')?
        .1;
    let tag = tag
        .split_once("spark")
        .map_or(tag, |(_, rest)| rest)
        .trim_start_matches(['v', '-', '_']);
    tag.split(|c: char| !c.is_ascii_digit() && c != '.')
        .next()
        .filter(|v| v.starts_with("3.") || v.starts_with("4."))
}

/// Replaces the fields of a SparkApplication in a message by the flags that they came from.
pub(super) fn in_terms_of_flags(message: &str) -> String {
    if let Some((key, rest)) = message
        .strip_prefix("spec.sparkConf[")
        .and_then(|rest| rest.split_once(']'))
    {
        let flag = SETTINGS
            .iter()
            .find(|(_, own)| *own == key)
            .map(|(flag, _)| format!(" (--{flag})"));
        return format!("{key}{}{rest}", flag.unwrap_or_default());
    }
    let words = [
        ("spec.jars", "the application"),
        ("spec.pyFiles", "the application"),
        ("spec.sparkRFiles", "the application"),
        ("spec.sparkConf[spark.jars]", "--jars"),
        ("spec.sparkConf[spark.submit.pyFiles]", "--py-files"),
        ("spec.mainClass", "--class"),
        ("spec.runtimeVersions.sparkVersion", "--spark-version"),
        ("metadata.name", "--name"),
    ];
    words
        .iter()
        .fold(message.to_owned(), |message, (field, word)| {
            message.replace(field, word)
        })
}

impl SparkFlags {
    /// Merges the properties files, `--conf` and the other flags. Later ones win.
    fn settings(
        &self,
        load: Load,
        warnings: &mut Vec<String>,
    ) -> Result<BTreeMap<String, String>, SparkFlagError> {
        let mut conf = BTreeMap::new();
        for file in &self.properties_file {
            let bad = |line| SparkFlagError::BadEscape {
                file: file.clone(),
                line,
            };
            let entries = read_properties(&load(file)?).map_err(bad)?;
            conf.extend(
                entries
                    .into_iter()
                    .map(|(key, value)| (key, value.trim_matches([' ', '\t']).to_owned())),
            );
        }
        conf.extend(self.conf.clone());
        conf.extend(
            SETTINGS.iter().filter_map(|(flag, key)| {
                Some(((*key).to_owned(), self.listed.0.get(flag)?.clone()))
            }),
        );
        for (flag, _, verdict) in UNUSED
            .iter()
            .filter(|(flag, ..)| self.listed.0.contains_key(flag))
        {
            let reason = verdict.map_err(|advice| SparkFlagError::Unsupported { flag, advice })?;
            warnings.push(format!("--{flag} is ignored: {reason}"));
        }
        if conf
            .remove("spark.submit.deployMode")
            .is_some_and(|mode| mode != "cluster")
        {
            return Err(SparkFlagError::DeployMode);
        }
        match conf.remove("spark.master") {
            Some(master) if master.starts_with("local") => {
                drop(conf.insert("spark.kubernetes.driver.master".into(), master))
            }
            Some(master) if master.starts_with("k8s://") => {
                warnings.push(
                    "--master is ignored: the kubeconfig's context chooses the cluster".into(),
                );
            }
            Some(_) => return Err(SparkFlagError::Master),
            None => {}
        }
        Ok(conf)
    }

    /// `command` is the application and its arguments. Also returns warnings.
    pub fn application(
        &self,
        name: Option<&str>,
        image: Option<&str>,
        command: &[String],
        load: Load,
    ) -> Result<(Value, Vec<String>), SparkFlagError> {
        let mut warnings = Vec::new();
        let mut conf = self.settings(load, &mut warnings)?;
        let (file, arguments) = command.split_first().ok_or(SparkFlagError::NoApplication)?;
        conf.extend(
            [("spark.app.name", name), (IMAGE, image)]
                .into_iter()
                .filter_map(|(key, value)| Some((key.into(), value?.into()))),
        );
        let image = conf
            .get(DRIVER_IMAGE)
            .or(conf.get(IMAGE))
            .ok_or(SparkFlagError::NoImage)?;
        let version = self.spark_version.as_deref().or(version_of(image)).unwrap_or_else(|| {
            warnings
                .push("the image's tag shows no Spark release, so it is submitted as 3.5; see --spark-version".into());
            "3.5"
        });
        let mut spec = json!({
            "runtimeVersions": {"sparkVersion": version},
            // spark-submit keeps the driver pod after its end, so that its log can be read.
            "applicationTolerations": {"resourceRetainPolicy": "Always"},
        });
        let stem = file
            .rsplit('/')
            .next()
            .and_then(|last| last.split('.').next())
            .unwrap_or_default();
        let class = self
            .class
            .as_deref()
            .and_then(|class| class.rsplit('.').next());
        let mut metadata = generated(
            conf.get("spark.app.name")
                .map(String::as_str)
                .or(class)
                .unwrap_or(stem),
        );
        if let Some(namespace) = conf.remove("spark.kubernetes.namespace") {
            metadata["namespace"] = namespace.into();
        }
        let (field, runner) = match file.rsplit('.').next() {
            Some("py") => ("pyFiles", Some("org.apache.spark.deploy.PythonRunner")),
            Some("R" | "r") => ("sparkRFiles", None),
            _ => ("jars", None),
        };
        let texts = [
            (
                field,
                Some(file.as_str()).filter(|file| *file != "spark-internal"),
            ),
            ("mainClass", self.class.as_deref().or(runner)),
            ("proxyUser", self.proxy_user.as_deref()),
        ];
        texts
            .into_iter()
            .filter(|(_, text)| text.is_some())
            .for_each(|(field, text)| spec[field] = text.into());
        if !arguments.is_empty() {
            spec["driverArgs"] = arguments.iter().map(|word| literal(word)).collect();
        }
        for role in ["driver", "executor"] {
            let Some(file) = conf.remove(&format!("spark.kubernetes.{role}.podTemplateFile"))
            else {
                continue;
            };
            let trees = manifest::parse(&file, &load(&file)?)?;
            let pod = trees
                .first()
                .map(|tree| Cursor::root(&file, tree).value())
                .filter(Value::is_object);
            let mut pod = pod.ok_or(SparkFlagError::NoPodTemplate(file.clone()))?;
            pod.as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|key, _| key == "metadata" || key == "spec"));
            spec[format!("{role}Spec")] = json!({"podTemplateSpec": pod});
        }
        // The Apache API turns these settings on by default, and spark-submit does not.
        for key in ["spark.authenticate", "spark.io.encryption.enabled"] {
            conf.entry(key.into()).or_insert("false".into());
        }
        spec["sparkConf"] = json!(conf);
        let object = json!({"apiVersion": "spark.apache.org/v1", "kind": "SparkApplication", "metadata": metadata, "spec": spec});
        Ok((object, warnings))
    }
}
