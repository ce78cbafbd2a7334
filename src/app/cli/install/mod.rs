//! `muster install`.

mod cluster;
mod flags;
pub mod uninstall;

use std::collections::BTreeSet;

use clap::builder::NonEmptyStringValueParser;
use muster_engine::admission_policy::plain;
use muster_engine::settings::Scope;
use serde_json::{Value, json};

use self::cluster::{Cluster, manager, title};
use self::flags::Flags;
use super::error::{CommandError, InstallError};
use super::output::say;
use crate::app::client::{Connection, runtime};
use crate::app::install;
use crate::app::install::{
    CODEFLARE, CODEFLARE_VERSIONS, Definition, MANAGED_BY, Plan, TenantAccess, Workload,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// The controller's image, which you build from the Dockerfile. Required unless you give --no-controller
    #[arg(long, required_unless_present = "no_controller", value_parser = NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Install only the CRDs, the admission policy and the tenants' roles, for a controller that runs outside the
    /// cluster
    #[arg(long, conflicts_with_all = ["image", "image_pull_secret", "namespace", "replicas", "log", "log_format"])]
    no_controller: bool,
    /// Print the objects instead of applying them. This reads no cluster, so it does not leave out another operator's
    /// CRDs
    #[arg(long, visible_alias = "dry-run")]
    print: bool,
    /// With --print, add the mutating policies in this version of their API. Kubernetes serves v1 from 1.36 on. An
    /// install asks the cluster instead
    #[arg(long, value_name = "VERSION", value_parser = plain::MUTATING_VERSIONS, requires = "print", conflicts_with = "no_policy")]
    mutating_policy: Option<String>,
    /// The namespace in which the controller runs. It is created if it does not exist
    #[arg(short, long, value_name = "NAME", default_value = "muster-system", value_parser = Scope::name)]
    namespace: String,
    /// The number of controller pods. One is the leader, and the others stand by
    #[arg(long, value_name = "N", default_value_t = 2)]
    replicas: u16,
    /// A Secret in the controller's namespace that is used to pull the image. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    image_pull_secret: Vec<String>,
    /// Replace CRDs that another operator has installed. Stop that operator first
    #[arg(long)]
    overwrite_crds: bool,
    /// Which of CodeFlare's two AppWrapper CRDs to install [default: the one that the cluster has, or else v1beta2]
    #[arg(long, value_name = "VERSION", value_parser = CODEFLARE_VERSIONS)]
    codeflare_api: Option<String>,
    /// Let a tenant create a SparkApplication without permission to create its pods, Services and ConfigMaps
    #[arg(long, conflicts_with = "no_policy")]
    spark_right_suffices: bool,
    /// Do not add permissions for wrappers to the Kubernetes roles `view`, `edit` and `admin`
    #[arg(long)]
    no_tenant_roles: bool,
    /// Do not let every user read Queues and the controller's Lease
    #[arg(long)]
    no_public_queues: bool,
    /// Create the service account that Spark drivers need, with its permissions, in this namespace. May be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Scope::name)]
    spark_namespace: Vec<String>,
    /// The name of the Spark drivers' service account. An account that exists already only gains the permissions
    #[arg(long, value_name = "NAME", default_value = "spark", value_parser = Scope::name)]
    spark_account: String,
    /// What the controller logs: a level such as `debug`, or a list of tracing directives
    #[arg(long, value_name = "FILTER", default_value = "info")]
    log: String,
    /// The format of the controller's log
    #[arg(long, value_name = "FORMAT", default_value = "json", value_parser = ["text", "json"])]
    log_format: String,
    #[command(flatten, next_help_heading = "What the controller serves")]
    flags: Flags,
}

impl Arguments {
    /// The CRDs, and all other objects.
    fn objects(&self) -> Result<(Vec<Definition>, Vec<Value>), CommandError> {
        tracing_subscriber::EnvFilter::try_new(&self.log)?;
        let settings = self.flags.options.settings()?;
        let logging = [
            format!("--log={}", self.log),
            format!("--log-format={}", self.log_format),
        ];
        let workload = self.image.clone().map(|image| Workload {
            namespace: self.namespace.clone(),
            image,
            pull_secrets: self.image_pull_secret.clone(),
            replicas: self.replicas,
            flags: [&logging[..], &self.flags.words].concat(),
        });
        let plan = Plan {
            settings: &settings,
            workload,
            policy: settings.requires_policy,
            mutating_version: self.mutating_policy.as_deref(),
            spark_right_suffices: self.spark_right_suffices,
            tenants: TenantAccess {
                aggregate_roles: !self.no_tenant_roles,
                public_queues: !self.no_public_queues,
                spark_account: &self.spark_account,
                spark_namespaces: &self.spark_namespace,
            },
        };
        let mut seen = BTreeSet::new();
        let definitions = install::parts(&settings)
            .into_iter()
            .flat_map(|part| part.definitions);
        let definitions = definitions.filter(|one| one.goes_with(self.codeflare_api.as_deref()));
        Ok((
            definitions
                .filter(|one| seen.insert(one.name.clone()))
                .collect(),
            plan.objects(),
        ))
    }

    /// What the install means for the authors of plain work.
    fn mode(&self) -> String {
        let (cause, mutates) = match &self.mutating_policy {
            _ if self.flags.options.no_policy => ("There is no admission policy", false),
            Some(_) => ("This cluster serves mutating admission policies", true),
            None => ("This cluster serves no mutating admission policies", false),
        };
        format!("{cause}, so {}.", plain::describe_mode(mutates))
    }

    fn own_namespace(&self) -> Option<Value> {
        self.image
            .as_ref()
            .map(|_| install::namespace(&self.namespace))
    }

    /// Returns the CRDs that are another operator's. An API whose own CRD is among them is switched off, since the
    /// policy would otherwise refuse what that operator and its users do.
    async fn skip_foreign_crds(
        &mut self,
        cluster: &Cluster,
    ) -> Result<BTreeSet<String>, CommandError> {
        let mut foreign = BTreeSet::new();
        for part in install::parts(&self.flags.options.settings()?) {
            let Some(switch) = part.switch.filter(|_| !self.overwrite_crds) else {
                continue;
            };
            for definition in part.definitions {
                if cluster
                    .live(&definition.object)
                    .await?
                    .is_some_and(|live| definition.is_foreign(&live))
                {
                    let fate = if definition.essential {
                        format!("{switch} is off")
                    } else {
                        "is not served".into()
                    };
                    let name = definition.name;
                    let remedy = "--overwrite-crds replaces it";
                    eprintln!(
                        "note: the CRD {name} is another operator's, so it stays and {fate}; {remedy}"
                    );
                    foreign.insert(name);
                    if definition.essential {
                        self.flags.disable(switch);
                        break;
                    }
                }
            }
        }
        Ok(foreign)
    }

    /// Keeps the version of CodeFlare's CRD that the cluster stores. The two share no field, so nothing can convert
    /// them.
    async fn keep_codeflare_api(&mut self, cluster: &Cluster) -> Result<(), CommandError> {
        let kind = "CustomResourceDefinition";
        let wanted = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": kind, "metadata": {"name": CODEFLARE}});
        let live = cluster.live(&wanted).await?.unwrap_or_default();
        let Some(stored) = live["status"]["storedVersions"][0].as_str() else {
            return Ok(());
        };
        match self.codeflare_api.get_or_insert_with(|| stored.into()) {
            chosen if chosen == stored => Ok(()),
            chosen => Err(InstallError::CodeflareVersion {
                stored: stored.into(),
                chosen: chosen.clone(),
            }
            .into()),
        }
    }

    async fn check_namespaces(&self, cluster: &Cluster) -> Result<(), CommandError> {
        for (flag, names) in [
            ("watch", &self.flags.options.watch_namespace),
            ("spark", &self.spark_namespace),
        ] {
            for namespace in names.iter().map(|name| install::namespace(name)) {
                if Some(&namespace) != self.own_namespace().as_ref()
                    && cluster.live(&namespace).await?.is_none()
                {
                    return Err(InstallError::NoNamespace {
                        flag,
                        namespace: title(&namespace),
                    }
                    .into());
                }
            }
        }
        Ok(())
    }
}

async fn apply(connection: &Connection, mut arguments: Arguments) -> Result<(), CommandError> {
    let cluster = Cluster::connect(connection).await?;
    arguments.check_namespaces(&cluster).await?;
    arguments.keep_codeflare_api(&cluster).await?;
    let foreign = arguments.skip_foreign_crds(&cluster).await?;
    arguments.mutating_policy = cluster.mutating_version().await?.map(Into::into);
    let (mut definitions, objects) = arguments.objects()?;
    definitions.retain(|definition| !foreign.contains(&definition.name));
    let earlier = cluster.installed().await?;
    if arguments.no_controller && earlier.iter().any(|object| object["kind"] == "Deployment") {
        return Err(InstallError::ControllerInCluster.into());
    }
    // A policy that changes during its check is checked once more afterwards, which its status does not show.
    cluster.until_policies_are_checked(&earlier).await?;
    for definition in &definitions {
        cluster.apply(&definition.object).await?;
    }
    for definition in &definitions {
        cluster.until_established(&definition.object).await?;
        say(&format!("applied {}", title(&definition.object)))?;
    }
    for object in arguments.own_namespace().iter().chain(&objects) {
        // An existing account or namespace may be the user's. Labelling it would make an uninstall take it for
        // Muster's.
        let may_be_taken = object["kind"] == "ServiceAccount" || object["kind"] == "Namespace";
        if may_be_taken
            && cluster
                .live(object)
                .await?
                .is_some_and(|live| manager(&live) != Some(MANAGED_BY.1))
        {
            say(&format!("kept {}", title(object)))?;
        } else {
            cluster.apply(object).await?;
            say(&format!("applied {}", title(object)))?;
        }
    }
    let (upgraded, obsolete): (Vec<_>, Vec<_>) = earlier
        .into_iter()
        .partition(|old| objects.iter().any(|new| title(new) == title(old)));
    cluster.remove(&obsolete).await?;
    cluster.until_policies_are_checked(&upgraded).await?;
    say(&arguments.mode()).map(drop)
}

pub fn run(connection: &Connection, mut arguments: Arguments) -> Result<(), CommandError> {
    // A held controller could never admit its own pods.
    if arguments.image.is_some() {
        arguments.flags.exempt(&arguments.namespace);
    }
    // This also runs before an apply, so that a wrong flag is reported even if there is no cluster.
    let (definitions, objects) = arguments.objects()?;
    if !arguments.print {
        return runtime()?.block_on(apply(connection, arguments));
    }
    for object in definitions
        .into_iter()
        .map(|one| one.object)
        .chain(arguments.own_namespace())
        .chain(objects)
    {
        say(&format!(
            "---\n{}",
            serde_saphyr::to_string(&object)?.trim_end()
        ))?;
    }
    Ok(())
}
