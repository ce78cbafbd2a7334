//! The URL at which an Ingress shows a port of the driver.

use std::fmt;
use std::str::FromStr;

use super::identity::Identity;
use crate::error::SpecError;

const NAME: &str = "{{$appName}}";
const NAMESPACE: &str = "{{$appNamespace}}";
const ID: &str = "{{$appId}}";

/// A URL with a scheme, whose placeholders are known and have no spaces.
#[derive(Clone)]
pub struct UrlFormat(String);

pub struct Url(String);

impl FromStr for UrlFormat {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        let mut parts = text.trim().split("{{");
        let mut format = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (inner, rest) = part.split_once("}}").unwrap_or_default();
            let placeholder = ["{{", inner.trim(), "}}"].concat();
            if ![NAME, NAMESPACE, ID].contains(&placeholder.as_str()) {
                return Err(SpecError::UnknownPlaceholder {
                    known: [NAME, NAMESPACE, ID],
                });
            }
            format.extend([&placeholder, rest]);
        }
        if format.is_empty() || format.contains(|c: char| c.is_whitespace() || "@?#".contains(c)) {
            return Err(SpecError::InvalidUrl);
        }
        Ok(Self(if format.contains("://") {
            format
        } else {
            format!("http://{format}")
        }))
    }
}

impl UrlFormat {
    pub fn filled_in(&self, identity: &Identity) -> Url {
        Url(self
            .0
            .replace(NAME, identity.name)
            .replace(NAMESPACE, identity.namespace)
            .replace(ID, &identity.app_id()))
    }
}

impl Url {
    fn authority_and_path(&self) -> (&str, &str) {
        let rest = self.0.split_once("://").map_or("", |(_, rest)| rest);
        rest.split_at(rest.find('/').unwrap_or(rest.len()))
    }

    /// Without the port, which an Ingress cannot hold.
    pub fn host(&self) -> &str {
        self.authority_and_path()
            .0
            .split(':')
            .next()
            .unwrap_or_default()
    }

    pub fn path(&self) -> &str {
        self.authority_and_path().1
    }
}

impl fmt::Display for Url {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
