//! The controller's flags that say what it serves. Its rights and the admission policy follow from the same ones.

mod process;

use muster_engine::settings::{Scope, Settings};
use muster_workload::item::{AllowedKinds, ItemError, Resource};
use muster_workload::plain;

pub use self::process::{ControllerFlags, LogFormat, Process};

#[derive(Clone, Default, clap::Args)]
pub struct Options {
    /// Allow one more kind of item, such as `Report.example.com`. Add an irregular plural as in
    /// `Index.example.com=indices`. May be repeated
    #[arg(long, value_name = "KIND.GROUP", value_delimiter = ',')]
    pub allow_kind: Vec<Resource>,
    /// Do not serve this API, even if Muster's CRD for it is installed. May be repeated
    #[arg(long, value_name = "API", value_delimiter = ',', value_parser = switches())]
    pub disable: Vec<String>,
    /// Run work only in this namespace. May be repeated [default: all namespaces]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Scope::name)]
    pub watch_namespace: Vec<String>,
    /// Run work only in namespaces that have these labels, such as `team=ml,tier!=test`
    #[arg(long, value_name = "SELECTOR", conflicts_with = "watch_namespace")]
    pub watch_namespace_selector: Option<muster_api::LabelSelector>,
    /// Do not assume a queue `root.default` without limits. Work for that queue waits until you create it
    #[arg(long)]
    pub no_default_queue: bool,
    /// Work without the admission policy. Whoever may create a wrapper can then create every allowed kind of item
    #[arg(long)]
    pub no_policy: bool,
    /// Let AppWrappers in MCAD's quota trees evict borrowers and AppWrappers of lower priority
    #[arg(long)]
    pub quota_preemption: bool,
    /// Also queue plain Jobs and pods by Kueue's labels and annotations. Stop Kueue first
    #[arg(long)]
    pub kueue_labels: bool,
    /// Never queue the plain Jobs and pods of this namespace, whatever their labels. May be repeated. Namespaces whose
    /// names start with `kube-` or `openshift-` are always exempt
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Scope::name)]
    pub exempt_namespace: Vec<String>,
    #[command(flatten)]
    pub spark: muster_dialects::spark::Settings,
    #[command(flatten)]
    pub kubeflow: muster_dialects::kubeflow::Settings,
    #[command(flatten)]
    pub codeflare: muster_dialects::codeflare::Settings,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("--allow-kind: {0}")]
pub struct AllowKindError(ItemError);

fn switches() -> clap::builder::PossibleValuesParser {
    let known = muster_dialects::known();
    let names = known.iter().filter_map(|one| one.disable_name());
    std::collections::BTreeSet::from_iter(names).into()
}

impl Options {
    pub fn settings(&self) -> Result<Settings, AllowKindError> {
        let mut allowed = AllowedKinds::default();
        for resource in &self.allow_kind {
            allowed.allow(resource.clone()).map_err(AllowKindError)?;
        }
        let mut dialects = muster_dialects::all(
            &self.spark,
            self.kubeflow.clone(),
            self.codeflare.clone(),
            &allowed,
        );
        dialects.retain(|dialect| {
            self.disable
                .iter()
                .all(|off| Some(off.as_str()) != dialect.disable_name())
        });
        let scope = match &self.watch_namespace_selector {
            Some(selector) => Scope::Selected(selector.clone()),
            None if self.watch_namespace.is_empty() => Scope::All,
            None => Scope::Listed(self.watch_namespace.iter().map(Into::into).collect()),
        };
        Ok(Settings {
            dialects,
            allowed,
            scope,
            default_queue: !self.no_default_queue,
            requires_policy: !self.no_policy,
            quota_preemption: self.quota_preemption,
            drivers: muster_dialects::driven::Drivers(self.spark.clone()),
            plain: plain::Settings {
                kueue_labels: self.kueue_labels,
                exempt_namespaces: self.exempt_namespace.iter().cloned().collect(),
            },
        })
    }
}
