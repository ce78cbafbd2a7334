//! How Spark's settings choose the cluster and the credentials. Muster's own flags win over them.

use kube::Config;
use kube::config::AuthInfo;
use muster_api::Labels;

use super::error::ConnectError;
use super::flags::ConnectionFlags;

#[derive(Clone)]
pub struct Credentials {
    token_file: Option<String>,
}

impl Credentials {
    /// In a pod without a kubeconfig, Spark uses the pod's account whichever address it is given.
    pub fn apply(
        &self,
        config: &mut Config,
        user: &mut AuthInfo,
        uses_pod_account: bool,
    ) -> Result<(), ConnectError> {
        if uses_pod_account {
            let own = Config::incluster().map_err(ConnectError::InCluster)?;
            config.cluster_url = std::mem::replace(config, own).cluster_url;
        }
        if self.token_file.is_some() {
            user.token_file.clone_from(&self.token_file);
        }
        Ok(())
    }

    /// Takes the settings that concern the submitter's connection out of `conf`. `server` is from `--master`.
    pub fn take(flags: &mut ConnectionFlags, server: Option<&str>, conf: &mut Labels) -> Self {
        let mut take = |key: &str| conf.remove(&format!("spark.kubernetes.{key}"));
        for (flag, setting) in [
            (&mut flags.server, server.map(Into::into)),
            (&mut flags.context, take("context")),
            (&mut flags.token, take("authenticate.submission.oauthToken")),
            (
                &mut flags.certificate_authority,
                take("authenticate.submission.caCertFile"),
            ),
            (
                &mut flags.client_certificate,
                take("authenticate.submission.clientCertFile"),
            ),
            (
                &mut flags.client_key,
                take("authenticate.submission.clientKeyFile"),
            ),
        ] {
            *flag = flag.take().or(setting);
        }
        let token_file = take("authenticate.submission.oauthTokenFile");
        // The driver reads this one too.
        let trusts_all = conf
            .get("spark.kubernetes.trust.certificates")
            .is_some_and(|text| text.eq_ignore_ascii_case("true"));
        flags.insecure_skip_tls_verify = flags
            .insecure_skip_tls_verify
            .or(trusts_all.then_some(true));
        Self { token_file }
    }
}
