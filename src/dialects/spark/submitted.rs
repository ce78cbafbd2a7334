//! What a driver that `spark-submit` has created will ask for, read from the ConfigMaps that the driver mounts.

use serde_json::Value;

use super::conf::Conf;
use super::pod::elements;
use super::{
    APP_ID_LABEL, Application, Executors, Files, Language, Problem, Role, Setting, conf_dir,
    executor, properties, requests, scale, version,
};

/// A pod template is far smaller. These bound what a tenant's text can cost the controller.
const MAX_TEMPLATE_DEPTH: usize = 64;
const MAX_TEMPLATE_VALUES: usize = 100_000;

pub struct Submitted {
    /// `None` if the driver does all the work.
    pub executors: Option<Executors>,
    /// The executors' pod template as the user wrote it, or null.
    pub template: Value,
    /// Whether the driver writes an event log.
    pub logs_events: bool,
}

fn mounted<'a>(driver: &'a Value, volume: &str) -> Option<&'a str> {
    let mut volumes = elements(&driver["spec"]["volumes"]).iter();
    volumes.find(|one| one["name"] == volume)?["configMap"]["name"].as_str()
}

/// The ConfigMap with the driver's properties. A pod without one was not made by `spark-submit`.
pub fn conf_map(driver: &Value) -> Option<&str> {
    mounted(driver, conf_dir::VOLUME)
}

pub fn template_map(driver: &Value) -> Option<&str> {
    mounted(driver, executor::TEMPLATE_VOLUME)
}

fn parse_template(text: &str) -> Result<Value, Problem> {
    let budget = serde_saphyr::budget! {
        max_depth: MAX_TEMPLATE_DEPTH,
        max_nodes: MAX_TEMPLATE_VALUES,
    };
    // Spark's own parser takes the first document, and the last of two equal keys.
    let options = serde_saphyr::options! {
        budget: budget,
        legacy_octal_numbers: true,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    let documents = serde_saphyr::from_multiple_with_options::<Value>(text, options);
    let refusal = |error: serde_saphyr::Error| {
        let line = error.location().map_or(1, |at| at.line());
        let message = format!("it cannot be read as YAML at line {line}");
        Problem::new(Setting::Template(Role::Executor), message)
    };
    let mut documents = documents.map_err(refusal)?.into_iter();
    Ok(documents.find(|one| !one.is_null()).unwrap_or_default())
}

/// `conf_files` and `template_files` are the data of the two ConfigMaps.
pub fn read(
    driver: &Value,
    conf_files: &Files,
    template_files: Option<&Files>,
) -> Result<Submitted, Problem> {
    let unreadable = || {
        let message = format!("its ConfigMap has no valid {}", conf_dir::PROPERTIES);
        Problem::new(Setting::Conf, message)
    };
    let text = conf_files
        .get(conf_dir::PROPERTIES)
        .ok_or_else(unreadable)?;
    let entries = properties::read(text).map_err(|_| unreadable())?;
    let mut conf = Conf::layered(entries, &Default::default());
    let text = template_files.and_then(|files| files.get(executor::TEMPLATE_KEY));
    let template = text.map(|text| parse_template(text)).transpose()?;
    let label = |key| {
        driver["metadata"]["labels"][key]
            .as_str()
            .unwrap_or_default()
    };
    let app = Application {
        version: label("spark-version").into(),
        id: label(APP_ID_LABEL).into(),
        executor_template: template.unwrap_or_default(),
        ..Application::default()
    };
    conf.release = version::release(&app.version, &mut Vec::new())?;
    let language = match conf.text("spark.kubernetes.resource.type") {
        Some("python") => Language::Python,
        Some("r") => Language::R,
        _ => Language::Jvm,
    };
    requests::resolve(language, &mut conf);
    let built = scale::resolve(&app.id, &mut conf)?
        .map(|scale| executor::build(&app, scale, language, &mut conf))
        .transpose()?;
    Ok(Submitted {
        executors: built.map(|(executors, _)| executors),
        logs_events: conf.is_on(super::settings::EVENT_LOG).unwrap_or(false),
        template: app.executor_template,
    })
}
