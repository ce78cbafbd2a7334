//! The controller's flags that apply to every kind of Spark work.

use std::collections::BTreeMap;

use glob::Pattern;
use muster_api::Span;

use super::Problem;

/// With these, work can choose another cluster, another identity or another scheduler, or reach a node's files.
const DANGEROUS: [&str; 7] = [
    "spark.master",
    "spark.master.url.prefix",
    "spark.kubernetes.driver.master",
    "spark.kubernetes.authenticate.*",
    "spark.kubernetes.*scheduler.name",
    "spark.kubernetes.*.volumes.hostPath.*",
    "spark.kubernetes.*.pod.featureSteps",
];
pub const EVENT_LOG: &str = "spark.eventLog.enabled";

#[derive(Clone, Default, clap::Args)]
#[group(id = "spark")]
#[command(next_help_heading = "All kinds of Spark")]
pub struct Settings {
    /// A Spark setting for every SparkApplication, SparkConnect and SparkCluster that does not set it. May be repeated
    #[arg(long = "spark-conf", value_name = "KEY=VALUE", value_parser = setting)]
    pub default_conf: Vec<(String, String)>,
    /// Refuse the Spark settings that choose a master, credentials, a service account, a scheduler, a hostPath volume or
    /// feature steps
    #[arg(long = "spark-refuse-dangerous-conf")]
    pub refuses_dangerous_conf: bool,
    /// Refuse the Spark settings whose keys match this pattern, in which `*` is any text. May be repeated
    #[arg(
        long = "spark-refuse-conf",
        value_name = "PATTERN",
        value_delimiter = ','
    )]
    pub refused_conf: Vec<Pattern>,
    /// Delete a SparkApplication this long after its end, unless it has a time to live of its own [default: never]
    #[arg(long = "spark-default-ttl", value_name = "DURATION")]
    pub default_ttl: Option<Span>,
    /// The address of a Spark history server. Applications that write an event log get a link to it when they end
    #[arg(long = "spark-history-url", value_name = "URL", value_parser = web_address)]
    pub history_url: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum BadFlag {
    #[error("write KEY=VALUE, with a key that starts with \"spark.\"")]
    Setting,
    #[error("write an address such as https://history.example.com")]
    Address,
}

fn setting(text: &str) -> Result<(String, String), BadFlag> {
    let pair = text.split_once('=');
    pair.filter(|(key, _)| key.starts_with("spark."))
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .ok_or(BadFlag::Setting)
}

fn web_address(text: &str) -> Result<String, BadFlag> {
    let text = text.trim_end_matches('/');
    let rest = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"));
    rest.filter(|rest| !rest.contains(|c: char| c.is_whitespace() || "?#".contains(c)))
        .map(|_| text.to_owned())
        .ok_or(BadFlag::Address)
}

impl Settings {
    /// The settings for one translation. An attempt that is under way may be older than a refusal, which must not stop it.
    pub fn in_force(&self, is_under_way: bool) -> Self {
        let mut own = self.clone();
        if is_under_way {
            (own.refuses_dangerous_conf, own.refused_conf) = (false, Vec::new());
        }
        own
    }

    /// The administrator's settings. Of two with one key, the later counts.
    pub fn defaults(&self) -> BTreeMap<String, String> {
        self.default_conf.iter().cloned().collect()
    }

    /// A user's settings on top of the administrator's, unless one of them is refused.
    pub fn with_defaults(
        &self,
        own: &BTreeMap<String, String>,
    ) -> Result<BTreeMap<String, String>, Problem> {
        self.check(own)?;
        Ok(self.defaults().into_iter().chain(own.clone()).collect())
    }

    /// Fails with the first refused setting. Repeating the administrator's own value is always allowed.
    pub fn check(&self, own: &BTreeMap<String, String>) -> Result<(), Problem> {
        let dangerous = DANGEROUS.iter().filter(|_| self.refuses_dangerous_conf);
        let mut patterns = Vec::from_iter(dangerous.filter_map(|text| Pattern::new(text).ok()));
        patterns.extend(self.refused_conf.iter().cloned());
        let defaults = self.defaults();
        let refused = own.iter().find(|(key, value)| {
            defaults.get(*key) != Some(value) && patterns.iter().any(|one| one.matches(key))
        });
        refused.map_or(Ok(()), |(key, _)| {
            let message = "the cluster's administrator does not allow this setting";
            Err(Problem::of_key(key, message))
        })
    }

    /// The time to live of an application whose own is `own`, in seconds.
    pub fn time_to_live(&self, own: Option<i64>) -> Option<i64> {
        own.or(self.default_ttl.map(|ttl| ttl.as_millis() / 1000))
    }

    /// An application's page in the history server. `logs_events` is its own value of `EVENT_LOG`.
    pub fn history_page(&self, app_id: &str, logs_events: Option<&str>) -> Option<String> {
        let (server, defaults) = (self.history_url.as_ref()?, self.defaults());
        let value = logs_events.or(defaults.get(EVENT_LOG).map(String::as_str))?;
        let is_on = value.trim().eq_ignore_ascii_case("true");
        is_on.then(|| format!("{server}/history/{app_id}"))
    }
}

#[cfg(test)]
impl Settings {
    /// The settings of a controller with these flags.
    pub fn of_flags(flags: &str) -> Self {
        #[derive(clap::Parser)]
        struct Line {
            #[command(flatten)]
            settings: Settings,
        }
        <Line as clap::Parser>::parse_from([""].into_iter().chain(flags.split(' '))).settings
    }
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;

    use super::*;

    #[test]
    fn a_refused_key_is_named_unless_it_repeats_the_administrators_value() {
        let account = "spark.kubernetes.authenticate.driver.serviceAccountName";
        let settings = Settings::of_flags(&format!(
            "--spark-refuse-dangerous-conf --spark-refuse-conf spark.jars* --spark-conf {account}=spark"
        ));
        let refusal = |key: &str, value| settings.check(&[(key.into(), value)].into()).err();
        for key in [
            account,
            "spark.master",
            "spark.kubernetes.scheduler.name",
            "spark.kubernetes.executor.volumes.hostPath.a.options.path",
            "spark.jars.packages",
        ] {
            let message = refusal(key, "admin".into()).unwrap().to_string();
            assert!(message.starts_with(key) && !message.ends_with("admin"));
        }
        assert_eq!(refusal(account, "spark".into()), None);
        assert_eq!(refusal("spark.master.ui.title", "a".into()), None);
        assert_eq!(Settings::default().check(&yaml("spark.master: a")), Ok(()));
    }

    #[test]
    fn only_an_application_that_writes_an_event_log_has_a_page() {
        let linked = Settings::of_flags("--spark-history-url http://history/");
        assert_eq!(
            linked.history_page("pi-0", Some("True")).as_deref(),
            Some("http://history/history/pi-0")
        );
        assert_eq!(linked.history_page("pi-0", None), None);
        let for_all = Settings::of_flags(&format!(
            "--spark-history-url http://history --spark-conf {EVENT_LOG}=true"
        ));
        assert!(for_all.history_page("pi-0", None).is_some());
        assert_eq!(for_all.history_page("pi-0", Some("false")), None);
        assert!(web_address("javascript:alert(1)").is_err() && web_address("http://").is_err());
    }
}
