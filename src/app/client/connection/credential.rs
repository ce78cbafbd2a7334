//! A token or a client certificate, and when it expires.

use jiff::Timestamp;

/// A client certificate and its key, in PEM format.
pub type Identity = (String, String);

pub struct Credential {
    pub token: Option<String>,
    pub identity: Option<Identity>,
    pub expires: Option<Timestamp>,
}

impl Credential {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= Timestamp::now())
    }
}
