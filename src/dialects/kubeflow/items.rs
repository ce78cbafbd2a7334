//! The order of the steps that make one attempt's items of a spec.

use muster_api::ItemSpec;
use muster_workload::item::add_to_map;

use super::conf::Conf;
use super::identity::Identity;
use super::optional::Optional;
use super::pod::Pod;
use super::settings::Settings;
use super::wire::{Spec, Type};
use super::{fields, minimum, monitoring, volumes};
use crate::Context;
use crate::error::{AtField, SpecError};
use crate::spark::{self, Application, EXECUTORS_ITEM, Language, Program, Role, Submission};

pub fn translate(
    settings: &Settings,
    spark: &spark::Settings,
    network_policies: bool,
    context: &Context,
    mut spec: Spec,
    warnings: &mut Vec<String>,
) -> Result<Vec<ItemSpec>, SpecError> {
    let meta = &context.object.meta;
    let identity = Identity::new(meta, context.attempt);
    let optional = Optional {
        identity: &identity,
        settings,
    };
    let conf_files = context
        .config_maps
        .get(&spec.spark_config_map)
        .cloned()
        .unwrap_or_default();
    let mut conf = Conf::over(&conf_files);
    let refused = spark
        .check(&spec.spark_conf)
        .and_then(|()| spark.check(conf.defaults()));
    if let Err(problem) = refused {
        conf.add_spark_conf(&spec.spark_conf);
        conf.take_entries();
        return Err(conf.explain(&problem));
    }
    for (key, value) in spark.defaults() {
        conf.default_to("--spark-conf", &key, value);
    }
    fields::apply(&spec, &identity, &meta.labels, &mut conf, warnings);
    optional.set_ui_path(&mut conf);
    let metrics = monitoring::apply(&mut spec, &identity, &mut conf);

    let mut template = |role| {
        let mut pod = Pod::template(spec.role(role), role)?;
        volumes::apply(&spec, role, &mut pod, &mut conf, warnings).map(|()| pod)
    };
    let (driver, mut executor) = (template(Role::Driver)?, template(Role::Executor)?);
    executor.apply(&spec, Role::Executor, warnings);
    let application = Application {
        version: spec.spark_version.clone(),
        namespace: identity.namespace.to_owned(),
        name: identity.name.to_owned(),
        id: identity.app_id(),
        names: identity.names(),
        submit_time: context.waiting_since().timestamp().as_millisecond(),
        program: program(&spec),
        conf: conf.take_entries(),
        driver_template: driver.finish(),
        executor_template: executor.finish(),
        conf_files,
        executor_labels: context.member_labels(EXECUTORS_ITEM, EXECUTORS_ITEM),
        network_policies,
        ..Application::default()
    };
    let mut submission = application
        .submit()
        .map_err(|problem| conf.explain(&problem))?;
    warnings.extend(
        submission
            .warnings
            .iter()
            .map(|problem| conf.explain(problem).to_string()),
    );
    finish_driver(&spec, &mut submission, warnings)?;
    for object in [
        Some(&mut submission.conf_map),
        submission.template_map.as_mut(),
    ]
    .into_iter()
    .flatten()
    {
        add_to_map(object, &["metadata", "labels"], &identity.object_labels());
    }

    let extras = [
        optional.ui(&spec, submission.ui_port)?,
        optional.driver_ports(&spec)?,
    ]
    .concat();
    let budget = optional.budget(&spec, &submission.driver);
    let raise = minimum::raise(&spec, &submission)?;
    let mut own = submission.into_items();
    raise.apply(&mut own);
    Ok(metrics
        .into_iter()
        .chain(own)
        .chain(budget)
        .chain(extras)
        .collect())
}

fn program(spec: &Spec) -> Program {
    Program {
        resource: spec.main_application_file.clone(),
        language: Some(match spec.r#type {
            Type::Java | Type::Scala => Language::Jvm,
            Type::Python => Language::Python,
            Type::R => Language::R,
        }),
        main_class: spec.main_class.clone(),
        arguments: spec.arguments.clone(),
        proxy_user: spec.proxy_user.clone(),
    }
}

fn finish_driver(
    spec: &Spec,
    submission: &mut Submission,
    warnings: &mut Vec<String>,
) -> Result<(), SpecError> {
    let mut driver = Pod::of(submission.driver.take(), &submission.driver_container)
        .ok_or(SpecError::NotAPodTemplate)
        .at("spec.driver.template")?;
    driver.apply(spec, Role::Driver, warnings);
    if let Some(limit) = &spec.driver.memory_limit {
        driver
            .raise_memory_limit(limit)
            .at("spec.driver.memoryLimit")?;
    }
    submission.driver = driver.finish();
    Ok(())
}
