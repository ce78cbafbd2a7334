//! What the driver runs, and the files that it needs. The driver fetches them; nothing is fetched here.

use serde_json::json;

use super::conf::Conf;
use super::pod::{Pod, push};
use super::{Problem, Setting};

/// Spark's word for having no main file.
pub const NO_RESOURCE: &str = "spark-internal";
pub const FILE_LISTS: [&str; 4] = [
    "spark.jars",
    "spark.files",
    "spark.archives",
    "spark.submit.pyFiles",
];
const ON_THE_SUBMITTER: &str = "a path with no scheme, or with file://, is on the submitter's disk, which the \
                                controller cannot read; ship it with muster submit, or write local:// for a file in the \
                                image or a volume, or a URL such as s3a://";
/// Where the command line mounts the files that it ships, in the driver. They are named with `file://`, because only then
/// does the driver pass them on to its executors.
pub const SHIPPED_FOLDER: &str = "/opt/spark/shipped";
/// Where `conf_dir` mounts the properties.
const PROPERTIES_PATH: &str = "/opt/spark/conf/spark.properties";
const IVY_KEY: &str = "spark.jars.ivy";
const IVY_PATH: &str = "/var/data/ivy";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Jvm,
    Python,
    R,
}

/// Empty text means that a field is not given.
#[derive(Clone, Default)]
pub struct Program {
    /// The main jar or script, as a URI. Without one, `main_class` must be on the image's class path.
    pub resource: String,
    /// What the user says it is. The driver goes by the resource's extension, so this can only bring a warning.
    pub language: Option<Language>,
    /// Without one, the driver looks in the manifest of a jar that it fetches. Python and R have none.
    pub main_class: String,
    pub arguments: Vec<String>,
    pub proxy_user: String,
}

/// Whether `spark-submit` would look for a file on its own disk.
pub fn is_submitter_local(uri: &str) -> bool {
    let is_scheme = |text: &str| {
        text.starts_with(|c: char| c.is_ascii_alphabetic())
            && text
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    uri.split_once(':')
        .is_none_or(|(scheme, _)| !is_scheme(scheme) || scheme.eq_ignore_ascii_case("file"))
}

fn is_out_of_reach(uri: &str) -> bool {
    is_submitter_local(uri) && !uri.starts_with(&format!("file://{SHIPPED_FOLDER}/"))
}

impl Program {
    fn resource(&self) -> Option<&str> {
        Some(self.resource.trim()).filter(|resource| !["", NO_RESOURCE].contains(resource))
    }

    pub(super) fn resolve(&self, conf: &mut Conf) -> Result<Language, Problem> {
        if self.resource().is_some_and(is_out_of_reach) {
            return Err(Problem::new(Setting::Resource, ON_THE_SUBMITTER));
        }
        if self.resource().is_none() && self.main_class.is_empty() {
            return Err(Problem::new(
                Setting::Resource,
                "there is nothing to run; give a file or a main class",
            ));
        }
        if let Some(key) = FILE_LISTS
            .iter()
            .find(|key| conf.list(key).any(is_out_of_reach))
        {
            return Err(Problem::of_key(key, ON_THE_SUBMITTER));
        }
        let (language, word) = match self
            .resource()
            .and_then(|resource| resource.rsplit_once('.'))
        {
            Some((_, "py")) => (Language::Python, "python"),
            Some((_, "R" | "r")) => (Language::R, "r"),
            _ => (Language::Jvm, "java"),
        };
        // The driver would fail with 'No FileSystem for scheme "local"'.
        if language == Language::Jvm
            && self.main_class.is_empty()
            && self.resource.trim().starts_with("local:")
        {
            return Err(Problem::new(
                Setting::MainClass,
                "give it: Spark cannot read the manifest of a local:// jar",
            ));
        }
        if self.language.is_some_and(|declared| declared != language) {
            let message = format!(
                "it is ignored: Spark goes by the main file's extension, and runs it as {word}"
            );
            conf.warnings.push(Problem::new(Setting::Language, message));
        }
        conf.force("spark.kubernetes.resource.type", word);
        if let Some(jar) = self.resource().filter(|_| language == Language::Jvm)
            && !conf.list("spark.jars").any(|listed| listed == jar)
        {
            let jars: Vec<_> = conf.list("spark.jars").chain([jar]).collect();
            conf.set("spark.jars", jars.join(","));
        }
        conf.default_to("spark.submit.pyFiles", "");
        Ok(language)
    }

    /// The image's entry point passes these arguments to a `spark-submit` in client mode.
    pub(super) fn add_command(&self, pod: &mut Pod, language: Language, conf: &Conf) {
        let class = match language {
            Language::Jvm => &self.main_class,
            Language::Python => "org.apache.spark.deploy.PythonRunner",
            Language::R => "org.apache.spark.deploy.RRunner",
        };
        let options = [
            ["--proxy-user", &self.proxy_user],
            ["--properties-file", PROPERTIES_PATH],
            ["--class", class],
        ];
        let options = options
            .into_iter()
            .filter(|[_, value]| !value.is_empty())
            .flatten();
        let command = ["driver"]
            .into_iter()
            .chain(options)
            .chain([self.resource().unwrap_or(NO_RESOURCE)]);
        for argument in command.chain(self.arguments.iter().map(String::as_str)) {
            push(&mut pod.container["args"], argument.into());
        }
        if language == Language::Python {
            let workers = conf.word("spark.pyspark.python");
            let driver = conf.word("spark.pyspark.driver.python").or(workers);
            for (variable, path) in [
                ("PYSPARK_PYTHON", workers),
                ("PYSPARK_DRIVER_PYTHON", driver),
            ] {
                path.into_iter()
                    .for_each(|path| pod.add_env(variable, path));
            }
        }
    }
}

/// Ivy writes in the user's home, which Spark's images do not have. `/tmp` may be read-only too.
pub fn add_ivy_folder(pod: &mut Pod, conf: &mut Conf) {
    if conf.word("spark.jars.packages").is_some() && conf.word(IVY_KEY).is_none() {
        conf.set(IVY_KEY, IVY_PATH);
        pod.mount("spark-ivy", json!({"emptyDir": {}}), IVY_PATH);
    }
}
