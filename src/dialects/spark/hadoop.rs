//! Hadoop's conf directory, and the forms of Kerberos that need nothing from the submitter.

use serde_json::{Value, json};

use super::conf::Conf;
use super::pod::{Pod, elements};
use super::version::Release;
use super::{Application, Problem, Setting};

const EXISTING_MAP: &str = "spark.kubernetes.hadoop.configMapName";
const EXECUTORS_MAP: &str = "spark.kubernetes.executor.hadoopConfigMapName";
const PATH: &str = "/opt/hadoop/conf";
const KRB5_PATH: &str = "/etc/krb5.conf";
const TOKENS_PATH: &str = "/mnt/secrets/hadoop-credentials";

fn map_name<'a>(app: &'a Application, conf: &'a Conf) -> Option<&'a str> {
    if app.hadoop_files.is_empty() {
        conf.word(EXISTING_MAP)
    } else {
        Some(&app.names.hadoop_map)
    }
}

/// Tells the driver which ConfigMap its executors mount. Returns it, unless it exists already.
pub fn resolve(app: &Application, conf: &mut Conf) -> Result<Option<Value>, Problem> {
    if !app.hadoop_files.is_empty() && conf.word(EXISTING_MAP).is_some() {
        return Err(Problem::of_key(
            EXISTING_MAP,
            "the application has another Hadoop ConfigMap; give only one",
        ));
    }
    if let Some(name) = map_name(app, conf)
        .filter(|_| conf.release > Release::Older)
        .map(str::to_owned)
    {
        conf.force(EXECUTORS_MAP, name);
    }
    let map = || {
        Application::config_map(
            &app.names.hadoop_map,
            app.hadoop_files.clone(),
            Setting::HadoopFiles,
        )
    };
    (!app.hadoop_files.is_empty()).then(map).transpose()
}

pub fn mount(pod: &mut Pod, app: &Application, conf: &Conf) {
    if let Some(name) = map_name(app, conf) {
        pod.mount(
            "hadoop-properties",
            json!({"configMap": {"name": name}}),
            PATH,
        );
        pod.add_env("HADOOP_CONF_DIR", PATH);
    }
}

/// Leaves a pod alone whose template has its own file there.
pub fn mount_krb5(pod: &mut Pod, conf: &Conf) {
    let mut mounts = elements(&pod.container["volumeMounts"]).iter();
    if let Some(name) = conf.word("spark.kubernetes.kerberos.krb5.configMapName")
        && !mounts.any(|own| own["mountPath"] == KRB5_PATH)
    {
        let mount = json!({"mountPath": KRB5_PATH, "subPath": "krb5.conf"});
        pod.add_volume("krb5-file", json!({"configMap": {"name": name}}), mount);
    }
}

pub fn add_kerberos(driver: &mut Pod, app: &Application, conf: &Conf) -> Result<(), Problem> {
    let (keytab_key, principal_key) = ("spark.kerberos.keytab", "spark.kerberos.principal");
    if let Some((keytab, _)) = conf.pair(keytab_key, principal_key)? {
        if !keytab.starts_with("local:") {
            let message = "the controller cannot read your disk; ship the keytab with muster submit, or mount it from a \
                           Secret and write its path with local://";
            return Err(Problem::of_key(keytab_key, message));
        }
        if !app.program.proxy_user.is_empty() {
            return Err(Problem::new(
                Setting::ProxyUser,
                format!("give this or {principal_key}, not both"),
            ));
        }
    }
    mount_krb5(driver, conf);
    let tokens = "spark.kubernetes.kerberos.tokenSecret";
    if let Some((secret, key)) =
        conf.pair(&format!("{tokens}.name"), &format!("{tokens}.itemKey"))?
    {
        driver.mount(
            "hadoop-secret",
            json!({"secret": {"secretName": secret}}),
            TOKENS_PATH,
        );
        driver.add_env(
            "HADOOP_TOKEN_FILE_LOCATION",
            &format!("{TOKENS_PATH}/{key}"),
        );
    }
    Ok(())
}
