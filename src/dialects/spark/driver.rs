//! The driver pod. The steps are in Spark's order, because a variable can refer only to those before it.

use serde_json::{Value, json};

use super::conf::Conf;
use super::network::Ports;
use super::pod::{Pod, push};
use super::{
    Application, Language, Problem, Role, executor, hadoop, object_names, program, requests,
    shared, volumes,
};

pub const POD_NAME: &str = "spark.kubernetes.driver.pod.name";
/// Hadoop acts as this user. `spark-submit` would give the name of whoever ran it.
const DEFAULT_USER: &str = "spark";

pub struct Driver {
    /// It still lacks its conf directory.
    pub pod: Pod,
    pub claims: Vec<Value>,
}

pub fn build(
    app: &Application,
    language: Language,
    ports: &Ports,
    has_executors: bool,
    conf: &mut Conf,
) -> Result<Driver, Problem> {
    let mut pod = Pod::from_template(&app.driver_template, Role::Driver, conf)?;
    let wanted = "a pod's name: lower-case letters, digits, '-' and '.'";
    let name = conf.parsed(POD_NAME, wanted, |name| {
        object_names::is_object_name(name).then(|| name.to_owned())
    })?;
    pod.rest["metadata"]["name"] = name.into();
    pod.spec()["restartPolicy"] = "Never".into();
    shared::apply(&mut pod, app, Role::Driver, conf)?;
    requests::apply(&mut pod, Role::Driver, language, conf)?;
    ports
        .of_container()
        .for_each(|port| push(&mut pod.container["ports"], port));

    let proxy_user = &app.program.proxy_user;
    pod.add_env(
        "SPARK_USER",
        if proxy_user.is_empty() {
            DEFAULT_USER
        } else {
            proxy_user
        },
    );
    pod.add_env("SPARK_APPLICATION_ID", &app.id);
    for (name, value) in conf.under("spark.kubernetes.driverEnv.") {
        pod.add_env(name, value);
    }
    let address = json!({"fieldRef": {"apiVersion": "v1", "fieldPath": "status.podIP"}});
    pod.add_env_from("SPARK_DRIVER_BIND_ADDRESS", address);

    shared::add_secrets(&mut pod, Role::Driver, conf)?;
    let claims = volumes::apply(&mut pod, app, Role::Driver, conf)?;
    app.program.add_command(&mut pod, language, conf);
    hadoop::mount(&mut pod, app, conf);
    hadoop::add_kerberos(&mut pod, app, conf)?;
    if has_executors {
        executor::mount_template(&mut pod, app, conf);
    }
    volumes::add_scratch(&mut pod, app, conf)?;
    program::add_ivy_folder(&mut pod, conf);
    Ok(Driver { pod, claims })
}
