//! Small files from the user's disk, which travel in ConfigMaps and a Secret that the work owns.
//!
//! Only the driver mounts them. It serves them to its executors, as it does any file on its own disk.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use k8s_openapi::ByteString;
use muster_api::Labels;
use muster_dialects::spark::{FILE_LISTS, NO_RESOURCE, Role, SHIPPED_FOLDER, is_submitter_local};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value, json};

use super::SparkFlagError;
use crate::app::manifest::LoadError;

/// What the API server stores in one ConfigMap.
const MAX_BYTES: usize = 1 << 20;
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
const KEYTAB: &str = "spark.kerberos.keytab";
const KEYTAB_FOLDER: &str = "/mnt/secrets/kerberos-keytab";
const KRB5: &str = "spark.kubernetes.kerberos.krb5.path";
const KRB5_MAP: &str = "spark.kubernetes.kerberos.krb5.configMapName";
const VOLUME: &str = "shipped-files";

pub struct Shipment<'a> {
    word: &'a str,
    digits: &'a str,
    /// By their names in the driver's folder.
    files: BTreeMap<String, Vec<u8>>,
    objects: Vec<Value>,
}

/// Has the garbage collector delete `object` together with `owner`, which exists.
pub fn set_owner(object: &mut Value, owner: &Value) {
    let meta = &owner["metadata"];
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"], "controller": true,
    }]);
}

fn path_of(uri: &str) -> String {
    match uri.strip_prefix("file://").or(uri.strip_prefix("file:")) {
        Some(path) => percent_decode_str(path).decode_utf8_lossy().into_owned(),
        None => uri.to_owned(),
    }
}

/// The file at a path, or else the files that it matches as a pattern.
fn expand(path: &str) -> Result<Vec<PathBuf>, SparkFlagError> {
    if Path::new(path).exists() {
        return Ok(vec![path.into()]);
    }
    let found = Vec::from_iter(glob::glob(path).into_iter().flatten().flatten());
    Some(found)
        .filter(|found| !found.is_empty())
        .ok_or_else(|| SparkFlagError::NoSuchFile(path.into()))
}

/// Reads no more than is needed to see that a file is too large.
fn read(path: &Path) -> Result<Vec<u8>, SparkFlagError> {
    let (name, mut bytes) = (path.display().to_string(), Vec::new());
    if path.is_dir() {
        return Err(SparkFlagError::Folder(name));
    }
    match std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
    {
        Err(cause) => Err(LoadError::Unreadable { name, cause }.into()),
        Ok(length) if length > MAX_BYTES => Err(SparkFlagError::TooLarge(name)),
        Ok(_) => Ok(bytes),
    }
}

impl<'a> Shipment<'a> {
    /// `word` and `digits` go into the objects' names.
    pub fn new(word: &'a str, digits: &'a str) -> Self {
        Self {
            word,
            digits,
            files: BTreeMap::new(),
            objects: Vec::new(),
        }
    }

    /// Returns the file's URI in the driver.
    fn add(&mut self, path: &Path) -> Result<String, SparkFlagError> {
        let (bytes, name) = (
            read(path)?,
            path.file_name().unwrap_or_default().to_string_lossy(),
        );
        if *self
            .files
            .entry(name.to_string())
            .or_insert_with(|| bytes.clone())
            != bytes
        {
            return Err(SparkFlagError::SameName(name.into()));
        }
        if self.files.values().map(Vec::len).sum::<usize>() > MAX_BYTES {
            return Err(SparkFlagError::TooLarge(path.display().to_string()));
        }
        Ok(format!(
            "file://{SHIPPED_FOLDER}/{}",
            utf8_percent_encode(&name, ENCODED)
        ))
    }

    /// One entry of a list of files, which may be a pattern, and may end in `#alias`.
    fn add_entry(&mut self, entry: &str) -> Result<String, SparkFlagError> {
        if entry.is_empty() || entry == NO_RESOURCE || !is_submitter_local(entry) {
            return Ok(entry.into());
        }
        let (uri, alias) = entry.split_at(entry.rfind('#').unwrap_or(entry.len()));
        let shipped = expand(&path_of(uri))?
            .into_iter()
            .map(|path| Ok(self.add(&path)? + alias));
        shipped
            .collect::<Result<Vec<_>, _>>()
            .map(|all| all.join(","))
    }

    /// Returns the object's name.
    fn attach(&mut self, kind: &str, purpose: &str, data: Value) -> String {
        let name = format!("{}-{:.10}-{purpose}", self.word, self.digits);
        let field = if kind == "Secret" {
            "data"
        } else {
            "binaryData"
        };
        self.objects.push(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, "immutable": true, field: data}));
        name
    }

    /// Reads every local file that the application and its settings name, and has the settings name the copies instead.
    /// Returns the application's new URI.
    pub fn gather(
        &mut self,
        application: &str,
        conf: &mut Labels,
    ) -> Result<String, SparkFlagError> {
        let application = self.add_entry(application)?;
        for (_, list) in conf
            .iter_mut()
            .filter(|(key, _)| FILE_LISTS.contains(&key.as_str()))
        {
            let entries = list.split(',').map(|entry| self.add_entry(entry.trim()));
            *list = entries.collect::<Result<Vec<_>, _>>()?.join(",");
        }
        let content = |uri: &str| read(path_of(uri).as_ref()).map(ByteString);
        if let Some(keytab) = conf.get(KEYTAB).filter(|uri| is_submitter_local(uri)) {
            let secret = self.attach("Secret", "keytab", json!({"keytab": content(keytab)?}));
            conf.insert(
                Role::Driver.key(&format!("secrets.{secret}")),
                KEYTAB_FOLDER.into(),
            );
            conf.insert(KEYTAB.into(), format!("local://{KEYTAB_FOLDER}/keytab"));
        }
        if let Some(krb5) = conf.remove(KRB5) {
            let map = self.attach("ConfigMap", "krb5", json!({"krb5.conf": content(&krb5)?}));
            if conf.insert(KRB5_MAP.into(), map).is_some() {
                return Err(SparkFlagError::Setting(format!(
                    "give {KRB5} or {KRB5_MAP}, not both"
                )));
            }
        }
        Ok(application)
    }

    /// Adds the files' volume to the driver's pod template. Returns the objects to create.
    pub fn mount(mut self, template: &mut Value, conf: &Labels) -> Vec<Value> {
        if self.files.is_empty() {
            return self.objects;
        }
        // A ConfigMap's keys cannot hold every file name.
        let (mut data, mut items) = (json!({}), Vec::new());
        for (index, (name, bytes)) in std::mem::take(&mut self.files).into_iter().enumerate() {
            data[format!("file-{index}")] = json!(ByteString(bytes));
            items.push(json!({"key": format!("file-{index}"), "path": name, "mode": 0o755}));
        }
        let name = self.attach("ConfigMap", "files", data);
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let (mut containers, mut volumes) = (
            list(&template["spec"]["containers"]),
            list(&template["spec"]["volumes"]),
        );
        if containers.is_empty() {
            containers.push(json!({"name": "spark-kubernetes-driver"}));
        }
        let wanted = conf.get(&Role::Driver.key("podTemplateContainerName"));
        let at = containers
            .iter()
            .position(|one| wanted.is_some_and(|name| one["name"] == *name));
        // A template of the wrong shape is refused when it is checked.
        if let Value::Object(container) = &mut containers[at.unwrap_or(0)]
            && (template["spec"].is_null() || template["spec"].is_object())
        {
            let mut mounts = container.get("volumeMounts").map(list).unwrap_or_default();
            mounts.push(json!({"name": VOLUME, "mountPath": SHIPPED_FOLDER}));
            container.insert("volumeMounts".into(), mounts.into());
            volumes.push(json!({"name": VOLUME, "configMap": {"name": name, "items": items}}));
            (template["spec"]["containers"], template["spec"]["volumes"]) =
                (containers.into(), volumes.into());
        }
        self.objects
    }
}
