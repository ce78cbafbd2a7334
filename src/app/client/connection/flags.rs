//! kubectl's flags that choose a cluster and a user.

use super::url::without_userinfo;

const HEADING: &str = "Cluster";

/// As in kubectl, a flag with an empty value counts as not given.
#[derive(Clone, Default, clap::Args)]
pub struct ConnectionFlags {
    /// The kubeconfig [default: the files in $KUBECONFIG, or ~/.kube/config, or in a pod its service account]
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub kubeconfig: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, global = true, value_name = "NAME", help_heading = HEADING)]
    pub context: Option<String>,
    /// The kubeconfig's cluster [default: the context's]
    #[arg(long, global = true, value_name = "NAME", help_heading = HEADING)]
    pub cluster: Option<String>,
    /// The kubeconfig's user [default: the context's]
    #[arg(long, global = true, value_name = "NAME", help_heading = HEADING)]
    pub user: Option<String>,
    /// Impersonate this user or service account in every request
    #[arg(long = "as", global = true, value_name = "USER", help_heading = HEADING)]
    pub as_user: Option<String>,
    /// A group of the impersonated user; repeat the flag for several groups
    #[arg(long, global = true, value_name = "GROUP", help_heading = HEADING)]
    pub as_group: Vec<String>,
    /// The UID of the impersonated user
    #[arg(long, global = true, value_name = "UID", help_heading = HEADING)]
    pub as_uid: Option<String>,
    /// The API server's address [default: the cluster's]
    #[arg(long, short, global = true, value_name = "URL", help_heading = HEADING)]
    pub server: Option<String>,
    /// A bearer token for the API server
    #[arg(long, global = true, value_name = "TOKEN", help_heading = HEADING)]
    pub token: Option<String>,
    /// A client certificate for the API server
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub client_certificate: Option<String>,
    /// The private key of the client certificate
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub client_key: Option<String>,
    /// The certificate of the authority that signed the API server's certificate
    #[arg(long, global = true, value_name = "FILE", help_heading = HEADING)]
    pub certificate_authority: Option<String>,
    /// The name to expect in the API server's certificate [default: the server's host]
    #[arg(long, global = true, value_name = "NAME", help_heading = HEADING)]
    pub tls_server_name: Option<String>,
    /// Do not verify the API server's certificate, which makes the connection insecure
    #[arg(long, global = true, value_name = "BOOL", help_heading = HEADING)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
}

/// The value of a flag or a field, unless it is empty.
pub fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|text| !text.is_empty())
}

impl ConnectionFlags {
    pub fn is_insecure(&self) -> bool {
        self.insecure_skip_tls_verify == Some(true)
    }

    /// The flags as arguments for kubectl or muster. `--token` is left out, because the result may be printed.
    pub fn arguments(&self) -> Vec<String> {
        let single = [
            ("kubeconfig", &self.kubeconfig),
            ("context", &self.context),
            ("cluster", &self.cluster),
            ("user", &self.user),
            ("server", &self.server),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("certificate-authority", &self.certificate_authority),
            ("tls-server-name", &self.tls_server_name),
            ("as", &self.as_user),
            ("as-uid", &self.as_uid),
        ];
        let groups = self.as_group.iter().map(|name| ("as-group", name.as_str()));
        single
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, given(value)?)))
            .chain(groups)
            .chain(
                self.is_insecure()
                    .then_some(("insecure-skip-tls-verify", "true")),
            )
            .map(|(flag, value)| match flag {
                "server" => format!("--server={}", without_userinfo(value)),
                _ => format!("--{flag}={value}"),
            })
            .collect()
    }

    /// Adds the flags to a kubectl or muster command that is suggested to the user. Without them, the command would
    /// act on the current context, which may be another cluster. Any other text stays as it is.
    pub fn add_to(&self, command: &mut String) {
        if let Some((program @ ("kubectl" | "muster"), rest)) = command.split_once(' ') {
            let flags = self
                .arguments()
                .into_iter()
                .map(|word| shell_word(word) + " ");
            *command = format!("{program} {}{rest}", String::from_iter(flags));
        }
    }
}

fn shell_word(word: String) -> String {
    if word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_=./:@,+".contains(c))
    {
        word
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suggested_command_gets_the_flags_quoted_and_no_credential() {
        let flags = ConnectionFlags {
            context: Some("Jo's lab".into()),
            server: Some("https://jo:secret@api.test".into()),
            token: Some("secret".into()),
            user: Some(String::new()),
            ..ConnectionFlags::default()
        };
        let with_flags = |text: &str| {
            let mut text = text.to_owned();
            flags.add_to(&mut text);
            text
        };
        let added = r"'--context=Jo'\''s lab' --server=https://api.test";
        assert_eq!(
            with_flags("kubectl logs -n a b"),
            format!("kubectl {added} logs -n a b")
        );
        assert_eq!(
            with_flags("muster queues"),
            format!("muster {added} queues")
        );
        assert_eq!(with_flags("Ask an administrator."), "Ask an administrator.");
    }
}
