//! Reads the kubeconfig files, and selects a cluster and a user from them and from the flags.
//!
//! kube parses each file, resolves its relative paths and merges the files. The rules here are those of kubectl that
//! kube lacks: a missing file is skipped, an empty value is no value, and flags override single fields.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, Context, Kubeconfig, KubeconfigError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::error::ConfigError;
use super::flags::{ConnectionFlags, given};

/// Pairs of fields that kubectl refuses in one entry. Choosing either field could act as the wrong user.
const EXCLUSIVE: [(&str, &str); 8] = [
    ("certificate-authority", "certificate-authority-data"),
    ("certificate-authority", "insecure-skip-tls-verify"),
    ("certificate-authority-data", "insecure-skip-tls-verify"),
    ("client-certificate", "client-certificate-data"),
    ("client-key", "client-key-data"),
    ("token", "username"),
    ("token", "password"),
    ("exec", "auth-provider"),
];

/// The files to read, in order. Only a file that `--kubeconfig` names must exist.
pub fn paths(flags: &ConnectionFlags) -> Vec<PathBuf> {
    let list = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    match (given(&flags.kubeconfig), list) {
        (Some(path), _) => vec![path.into()],
        (None, Some(list)) => std::env::split_paths(&list)
            .filter(|path| !path.as_os_str().is_empty())
            .collect(),
        (None, None) => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    }
}

pub fn read(flags: &ConnectionFlags) -> Result<Kubeconfig, ConfigError> {
    let mut merged = Kubeconfig::default();
    for path in paths(flags) {
        let in_file = |cause| ConfigError::File {
            path: path.clone(),
            cause: Box::new(cause),
        };
        let mut file = match Kubeconfig::read_from(&path) {
            Err(KubeconfigError::ReadConfig(cause, _))
                if cause.kind() == ErrorKind::NotFound && given(&flags.kubeconfig).is_none() =>
            {
                continue;
            }
            Err(KubeconfigError::ReadConfig(cause, _)) => {
                return Err(ConfigError::Read { path, cause });
            }
            file => file.map_err(in_file)?,
        };
        // kubectl writes `current-context: ""`, which must not hide the current context of a later file.
        file.current_context.take_if(|name| name.is_empty());
        clear_empty_paths(&mut file, &path);
        merged = merged.merge(file).map_err(in_file)?;
    }
    Ok(merged)
}

/// kube resolves an empty path like any relative one, which gives the file's own folder.
fn clear_empty_paths(file: &mut Kubeconfig, path: &Path) {
    let folder = path.parent().unwrap_or(path).join("");
    let clusters = file
        .clusters
        .iter_mut()
        .flat_map(|entry| &mut entry.cluster);
    let users = file
        .auth_infos
        .iter_mut()
        .flat_map(|entry| &mut entry.auth_info);
    let of_users = users.flat_map(|user| {
        [
            &mut user.token_file,
            &mut user.client_certificate,
            &mut user.client_key,
        ]
    });
    for field in clusters
        .map(|cluster| &mut cluster.certificate_authority)
        .chain(of_users)
    {
        field.take_if(|resolved| Path::new(resolved) == folder);
    }
}

/// What the files and the flags select together. No field of `cluster` or `user` is empty.
pub struct Selection {
    /// The flags, with the names of the selected entries filled in. They select the same entries again, even after
    /// the user has switched to another context.
    pub flags: ConnectionFlags,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
}

/// The selected context's name and content. Both are empty if nothing selects a context.
pub fn context(
    files: &Kubeconfig,
    flags: &ConnectionFlags,
) -> Result<(Option<String>, Context), ConfigError> {
    let Some(name) = given(&flags.context).or(given(&files.current_context)) else {
        return Ok(Default::default());
    };
    let entry = files.contexts.iter().find(|entry| entry.name == name);
    let entry = entry.ok_or_else(|| ConfigError::NoEntry("context", name.into()))?;
    Ok((
        Some(entry.name.clone()),
        entry.context.clone().unwrap_or_default(),
    ))
}

pub fn select(files: &Kubeconfig, flags: &ConnectionFlags) -> Result<Selection, ConfigError> {
    let (context_name, context) = context(files, flags)?;
    let name = given(&flags.cluster).unwrap_or(&context.cluster);
    let cluster = files.clusters.iter().find(|entry| entry.name == name);
    let is_needed =
        given(&flags.cluster).is_some() || (!name.is_empty() && given(&flags.server).is_none());
    if cluster.is_none() && is_needed {
        return Err(ConfigError::NoEntry("cluster", name.into()));
    }
    let name = given(&flags.user)
        .or(given(&context.user))
        .unwrap_or_default();
    let user = files.auth_infos.iter().find(|entry| entry.name == name);
    if user.is_none() && given(&flags.user).is_some() {
        return Err(ConfigError::NoEntry("user", name.into()));
    }
    Ok(Selection {
        flags: ConnectionFlags {
            context: context_name,
            cluster: cluster.map(|entry| entry.name.clone()),
            user: user.map(|entry| entry.name.clone()),
            ..flags.clone()
        },
        cluster: cluster_with(
            flags,
            cluster
                .and_then(|entry| entry.cluster.clone())
                .unwrap_or_default(),
        )?,
        user: user_with(
            flags,
            user.and_then(|entry| entry.auth_info.clone())
                .unwrap_or_default(),
        )?,
        namespace: given(&context.namespace).map(String::from),
    })
}

fn cluster_with(flags: &ConnectionFlags, mut cluster: Cluster) -> Result<Cluster, ConfigError> {
    if flags.is_insecure() || given(&flags.certificate_authority).is_some() {
        cluster.insecure_skip_tls_verify = None;
        cluster.certificate_authority = None;
        cluster.certificate_authority_data = None;
    }
    if given(&flags.server).is_some() {
        cluster.tls_server_name = None;
    }
    let overrides = json!({
        "server": flags.server,
        "certificate-authority": flags.certificate_authority,
        "insecure-skip-tls-verify": flags.is_insecure(),
        "tls-server-name": flags.tls_server_name,
    });
    overridden("cluster", &cluster, overrides)
}

fn user_with(flags: &ConnectionFlags, user: AuthInfo) -> Result<AuthInfo, ConfigError> {
    let overrides = json!({
        "token": flags.token,
        "client-certificate": flags.client_certificate,
        "client-key": flags.client_key,
        "as": flags.as_user,
        "as-groups": flags.as_group,
        "as-uid": flags.as_uid,
    });
    let mut user: AuthInfo = overridden("user", &user, overrides)?;
    let describes_user = user.impersonate_groups.is_some()
        || user.impersonate_uid.is_some()
        || user.impersonate_user_extra.is_some();
    if describes_user && user.impersonate.is_none() {
        return Err(ConfigError::NobodyToImpersonate);
    }
    if user.client_certificate.is_none() && user.client_certificate_data.is_none() {
        (user.client_key, user.client_key_data) = (None, None);
    }
    Ok(user)
}

/// The fields of a JSON object that are not empty, false or null.
fn set_fields(object: Value) -> Map<String, Value> {
    let unset = [json!(null), json!(false), json!(""), json!([]), json!({})];
    let Value::Object(mut fields) = object else {
        return Map::new();
    };
    fields.retain(|_, value| !unset.contains(value));
    fields
}

fn overridden<T: Serialize + DeserializeOwned>(
    kind: &'static str,
    entry: &T,
    overrides: Value,
) -> Result<T, ConfigError> {
    // serde's message could quote a credential.
    let invalid = |_| ConfigError::InvalidEntry(kind);
    let mut fields = set_fields(serde_json::to_value(entry).map_err(invalid)?);
    fields.extend(set_fields(overrides));
    let has_both =
        |(one, other): &(&str, &str)| fields.contains_key(*one) && fields.contains_key(*other);
    match EXCLUSIVE.into_iter().find(has_both) {
        Some((one, other)) => Err(ConfigError::Exclusive { kind, one, other }),
        None => serde_json::from_value(fields.into()).map_err(invalid),
    }
}
