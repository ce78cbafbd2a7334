//! Volumes from `spark.kubernetes.<role>.volumes.<type>.<name>.*`, their claims, and Spark's scratch space.

use std::collections::BTreeSet;

use muster_workload::item::add_to_map;
use serde_json::{Value, json};

use super::conf::Conf;
use super::pod::{Pod, elements};
use super::role::APP_ID_LABEL;
use super::shared::map_under;
use super::version::Release;
use super::{Application, Problem, Role, object_names};

/// Of a pod's volumes, mounts, ports or containers, each of which is compared with all the others.
pub const MAX_ENTRIES: usize = 500;
const ON_DEMAND: &str = "OnDemand";
const SCRATCH: &str = "spark-local-dir-";

/// The keys of one volume. It notes which are read, so that the others can be reported.
struct Keys<'a> {
    conf: &'a Conf,
    prefix: String,
    read: Vec<&'static str>,
}

impl<'a> Keys<'a> {
    fn key(&mut self, name: &'static str) -> String {
        self.read.push(name);
        format!("{}{name}", self.prefix)
    }

    fn optional(&mut self, name: &'static str) -> Option<&'a str> {
        self.conf.word(&self.key(name))
    }

    fn since_4(&mut self, name: &'static str) -> Option<&'a str> {
        if self.conf.release >= Release::V4_0 {
            self.optional(name)
        } else {
            None
        }
    }

    fn required(&mut self, name: &'static str) -> Result<&'a str, Problem> {
        self.optional(name)
            .ok_or_else(|| Problem::of_key(&self.key(name), "the volume needs it"))
    }

    fn size(&mut self) -> Result<Option<&'a str>, Problem> {
        let key = self.key("options.sizeLimit");
        self.conf.quantity(&key)?;
        let size = self.conf.word(&key);
        if self.conf.release >= Release::V4_0
            && size.is_some_and(|size| size.parse().is_ok_and(|n: u64| n < 1024))
        {
            return Err(Problem::of_key(
                &key,
                "it counts bytes; add a unit, such as Gi",
            ));
        }
        Ok(size)
    }

    fn unread(&self) -> impl Iterator<Item = String> {
        let is_read = |rest: &str| {
            self.read
                .iter()
                .any(|n| rest == *n || (n.ends_with('.') && rest.starts_with(n)))
        };
        let unread = self
            .conf
            .under(&self.prefix)
            .into_iter()
            .filter(move |(rest, _)| !is_read(rest));
        unread.map(|(rest, _)| format!("{}{rest}", self.prefix))
    }
}

fn given(fields: &[(&str, Option<&str>)]) -> Value {
    Value::Object(
        fields
            .iter()
            .filter_map(|(key, value)| Some(((*key).to_owned(), (*value)?.into())))
            .collect(),
    )
}

/// Adds the role's volumes, and returns the claims to create for one pod.
pub fn apply(
    pod: &mut Pod,
    app: &Application,
    role: Role,
    conf: &mut Conf,
) -> Result<Vec<Value>, Problem> {
    let prefix = role.key("volumes.");
    let mut volumes = BTreeSet::new();
    for (rest, _) in conf.under(&prefix) {
        match rest.splitn(3, '.').collect::<Vec<_>>()[..] {
            [kind, name, _] if object_names::is_dns_label(name) => volumes.insert((kind, name)),
            _ => {
                let message = "it must go on with a type, a name of lower-case letters, digits and '-', and an option";
                return Err(Problem::of_key(&format!("{prefix}{rest}"), message));
            }
        };
        if volumes.len() > MAX_ENTRIES {
            let message = format!("the {role} has more than the limit of {MAX_ENTRIES} volumes");
            return Err(Problem::of_key(&format!("{prefix}{rest}"), message));
        }
    }
    let (mut claims, mut ignored) = (Vec::new(), Vec::new());
    for (index, (kind, name)) in volumes.into_iter().enumerate() {
        let mut keys = Keys {
            conf,
            prefix: format!("{prefix}{kind}.{name}."),
            read: Vec::new(),
        };
        let mount = mount(&mut keys, pod)?;
        let source = match kind {
            "emptyDir" => given(&[
                ("medium", keys.optional("options.medium")),
                ("sizeLimit", keys.size()?),
            ]),
            "hostPath" => given(&[
                ("path", Some(keys.required("options.path")?)),
                ("type", keys.optional("options.type")),
            ]),
            "nfs" => {
                json!({"path": keys.required("options.path")?, "server": keys.required("options.server")?})
            }
            "persistentVolumeClaim" => {
                let claim_name = claim_name(keys.required("options.claimName")?, app, role, index);
                claims.extend(claim(&mut keys, &claim_name, app)?);
                json!({"claimName": claim_name, "readOnly": mount["readOnly"]})
            }
            _ => {
                let message = "the type must be emptyDir, hostPath, nfs or persistentVolumeClaim; \
                               put any other volume in the pod template";
                return Err(Problem::of_key(&keys.key("mount.path"), message));
            }
        };
        pod.add_volume(name, json!({kind: source}), mount);
        ignored.extend(keys.unread());
    }
    for key in ignored {
        conf.warn(
            &key,
            "it is ignored, as this version of Spark has no such option for the volume",
        );
    }
    Ok(claims)
}

/// A driver before 4.0 leaves out the type of its executors' hostPath volumes, so such volumes go into their template.
pub fn move_typed_host_paths(
    template: &mut Pod,
    app: &Application,
    conf: &mut Conf,
) -> Result<(), Problem> {
    let prefix = Role::Executor.key("volumes.hostPath.");
    let typed = conf.under(&prefix).into_iter().filter_map(|(rest, _)| {
        let name = rest.strip_suffix(".options.type")?;
        Some(format!("{prefix}{name}.")).filter(|_| conf.release < Release::V4_0)
    });
    let starts = Vec::from_iter(typed.take(MAX_ENTRIES));
    let mut moved = conf.split_off(&starts);
    apply(template, app, Role::Executor, &mut moved)?;
    conf.warnings.append(&mut moved.warnings);
    Ok(())
}

fn mount(keys: &mut Keys, pod: &Pod) -> Result<Value, Problem> {
    let path = keys.required("mount.path")?;
    if elements(&pod.container["volumeMounts"])
        .iter()
        .any(|other| other["mountPath"] == path)
    {
        return Err(Problem::of_key(
            &keys.key("mount.path"),
            "another volume is mounted at the same path",
        ));
    }
    let (fixed, computed) = (
        keys.optional("mount.subPath"),
        keys.since_4("mount.subPathExpr"),
    );
    if fixed.is_some() && computed.is_some() {
        return Err(Problem::of_key(
            &keys.key("mount.subPathExpr"),
            "give subPath or subPathExpr, not both",
        ));
    }
    let mut mount = given(&[
        ("mountPath", Some(path)),
        ("subPath", fixed),
        ("subPathExpr", computed),
    ]);
    mount["readOnly"] = keys.conf.is_on(&keys.key("mount.readOnly"))?.into();
    Ok(mount)
}

fn claim_name(pattern: &str, app: &Application, role: Role, index: usize) -> String {
    match role {
        Role::Driver => pattern.replace(ON_DEMAND, &format!("{}-{index}", app.names.claims)),
        // The driver chooses these names, from a prefix that may be random.
        Role::Executor => pattern.replace("SPARK_EXECUTOR_ID", role.executor_id()),
    }
}

/// Spark creates a claim whenever it has a class and a size, whatever its name.
fn claim(keys: &mut Keys, name: &str, app: &Application) -> Result<Option<Value>, Problem> {
    let conf = keys.conf;
    // An empty class is a choice too: that of no class.
    let Some((class, size)) = conf
        .text(&keys.key("options.storageClass"))
        .zip(keys.size()?)
    else {
        if keys.required("options.claimName")?.contains(ON_DEMAND) {
            let message = "a claim on demand needs options.storageClass and options.sizeLimit too";
            return Err(Problem::of_key(&keys.key("options.claimName"), message));
        }
        return Ok(None);
    };
    let is_legacy = conf.flag("spark.kubernetes.legacy.useReadWriteOnceAccessMode")?;
    let mode = if is_legacy.unwrap_or(conf.release < Release::V4_0) {
        "ReadWriteOnce"
    } else {
        "ReadWriteOncePod"
    };
    let mut claim = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": name},
        "spec": {"storageClassName": class, "accessModes": [mode], "resources": {"requests": {"storage": size}}},
    });
    if conf.release >= Release::V4_0 {
        add_to_map(
            &mut claim,
            &["metadata", "labels"],
            &map_under(conf, &keys.key("label.")),
        );
        add_to_map(
            &mut claim,
            &["metadata", "annotations"],
            &map_under(conf, &keys.key("annotation.")),
        );
    }
    claim["metadata"]["labels"][APP_ID_LABEL] = app.id.as_str().into();
    Ok(Some(claim))
}

/// Mounts named `spark-local-dir-*` are the scratch space. Without any, each of `spark.local.dir` is an emptyDir.
pub fn add_scratch(pod: &mut Pod, app: &Application, conf: &Conf) -> Result<(), Problem> {
    let mounts = elements(&pod.container["volumeMounts"]).iter();
    let scratch = mounts.filter(|mount| {
        mount["name"]
            .as_str()
            .is_some_and(|name| name.starts_with(SCRATCH))
    });
    let mut paths: Vec<_> = scratch
        .filter_map(|mount| Some(mount["mountPath"].as_str()?.to_owned()))
        .collect();
    if paths.is_empty() {
        paths.extend(conf.list("spark.local.dir").map(str::to_owned));
        if paths.is_empty() {
            paths.push(format!("/var/data/spark-{}", app.id));
        }
        let medium = conf
            .is_on("spark.kubernetes.local.dirs.tmpfs")?
            .then_some("Memory");
        for (path, number) in paths.iter().zip(1..) {
            pod.mount(
                &format!("{SCRATCH}{number}"),
                json!({"emptyDir": given(&[("medium", medium)])}),
                path,
            );
        }
    }
    pod.add_env("SPARK_LOCAL_DIRS", &paths.join(","));
    Ok(())
}
