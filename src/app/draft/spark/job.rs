//! What a command line asks to run, with the files that it names read from the user's disk.

use muster_api::{Labels, names};
use muster_dialects::spark::Role;
use serde_json::Value;

use super::shipping::Shipment;
use super::{Load, SparkFlagError, SparkFlags};
use crate::app::draft::generate::literal;
use crate::app::manifest;
use crate::app::manifest::Cursor;

pub const IMAGE: &str = "spark.kubernetes.container.image";
pub const DRIVER_IMAGE: &str = "spark.kubernetes.driver.container.image";
const TICKET_KEY: &str = "spark.kerberos.renewal.credentials";

pub struct Job {
    pub conf: Labels,
    pub warnings: Vec<String>,
    /// The ConfigMaps and the Secret that hold shipped files.
    pub attachments: Vec<Value>,
    /// The start of its objects' names.
    pub(super) word: String,
    /// Sixteen random hexadecimal digits.
    pub(super) digits: String,
    pub(super) version: String,
    pub(super) file: String,
    pub(super) arguments: Vec<String>,
    pub(super) class: Option<String>,
    pub(super) proxy_user: Option<String>,
    /// Null if there is none.
    pub(super) driver_template: Value,
    pub(super) executor_template: Value,
}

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

fn template(conf: &mut Labels, role: Role, load: Load) -> Result<Value, SparkFlagError> {
    let Some(file) = conf.remove(&role.key("podTemplateFile")) else {
        return Ok(Value::Null);
    };
    let trees = manifest::parse(&file, &load(&file)?)?;
    match trees.first().map(|tree| Cursor::root(&file, tree).value()) {
        Some(Value::Object(mut fields)) => {
            fields.retain(|key, _| key == "metadata" || key == "spec");
            Ok(fields.into())
        }
        _ => Err(SparkFlagError::NoPodTemplate(file)),
    }
}

impl Job {
    /// `command` is the application and its arguments.
    pub fn new(
        flags: &SparkFlags,
        mut conf: Labels,
        command: &[String],
        load: Load,
    ) -> Result<Self, SparkFlagError> {
        if conf
            .remove("spark.submit.deployMode")
            .is_some_and(|mode| mode != "cluster")
        {
            return Err(SparkFlagError::DeployMode);
        }
        if conf
            .get(TICKET_KEY)
            .is_some_and(|source| source == "ccache")
        {
            let message = format!(
                "{TICKET_KEY}: Muster cannot pass your Kerberos ticket on; use --keytab and --principal"
            );
            return Err(SparkFlagError::Setting(message));
        }
        let (file, arguments) = command.split_first().ok_or(SparkFlagError::NoApplication)?;
        let image = conf
            .get(DRIVER_IMAGE)
            .or(conf.get(IMAGE))
            .ok_or(SparkFlagError::NoImage)?;
        let version = flags
            .spark_version
            .as_deref()
            .or(version_of(image))
            .map(str::to_owned);
        let unknown = "the image's tag shows no Spark release, so it is submitted as 3.5; see --spark-version";
        let warnings = Vec::from_iter(version.is_none().then(|| unknown.into()));

        let stem = file
            .rsplit('/')
            .next()
            .and_then(|last| last.split('.').next());
        let class = flags
            .class
            .as_deref()
            .and_then(|class| class.rsplit('.').next());
        let word = conf
            .get("spark.app.name")
            .map(String::as_str)
            .or(class)
            .or(stem);
        let word = format!("{:.32}", names::dns_label(word.unwrap_or_default()));
        let (word, digits) = (
            word.trim_end_matches('-').to_owned(),
            format!("{:016x}", fastrand::u64(..)),
        );

        let mut driver_template = template(&mut conf, Role::Driver, load)?;
        let executor_template = template(&mut conf, Role::Executor, load)?;
        let mut shipment = Shipment::new(&word, &digits);
        let file = shipment.gather(file, &mut conf)?;
        Ok(Self {
            attachments: shipment.mount(&mut driver_template, &conf),
            conf,
            warnings,
            word,
            digits,
            version: version.unwrap_or("3.5".into()),
            file,
            arguments: Vec::from_iter(arguments.iter().map(|word| literal(word))),
            class: flags.class.clone(),
            proxy_user: flags.proxy_user.clone(),
            driver_template,
            executor_template,
        })
    }
}
