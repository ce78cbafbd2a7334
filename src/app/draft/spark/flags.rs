//! spark-submit's flags, and the settings that they stand for.

use std::collections::BTreeMap;

use muster_api::Labels;
use muster_dialects::spark::read_properties;

use super::SparkFlagError;
use crate::app::draft::image::pair;
use crate::app::manifest::LoadError;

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

/// Flags that have no use in a submission: whether each takes a value, and whether it is ignored or refused. `muster
/// spark-submit` takes some of them out first.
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
    (
        "remote",
        true,
        Err("run your program with a Spark Connect client, which needs no submission"),
    ),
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
    pub(super) class: Option<String>,
    /// A Spark setting. May be repeated
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = pair)]
    conf: Vec<(String, String)>,
    /// A file of Spark settings on your disk. Flags override its settings. May be repeated
    #[arg(long, value_name = "FILE", alias = "extra-properties-file")]
    pub properties_file: Vec<String>,
    /// The user that the application acts as towards Hadoop
    #[arg(long, value_name = "NAME")]
    pub(super) proxy_user: Option<String>,
    /// The version of Spark in the image [default: the version in the image's tag]
    #[arg(long, value_name = "VERSION")]
    pub spark_version: Option<String>,
    #[command(flatten)]
    listed: Listed,
}

/// Gives the text of a file on the user's disk.
pub type Load<'a> = &'a dyn Fn(&str) -> Result<String, LoadError>;

/// Replaces the fields of a SparkApplication in a message by the flags that they came from.
pub fn in_terms_of_flags(message: &str) -> String {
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
    /// The value of a flag that sets nothing, if it was given. It is then neither ignored nor refused.
    pub fn take(&mut self, flag: &str) -> Option<String> {
        self.listed.0.remove(flag)
    }

    /// Merges the properties files, `--conf` and the other flags. Later ones win.
    pub fn settings(
        &self,
        load: Load,
        warnings: &mut Vec<String>,
    ) -> Result<Labels, SparkFlagError> {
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
        Ok(conf)
    }
}
