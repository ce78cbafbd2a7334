//! kubectl's flags that several commands share.

use muster_api::names;
use serde::Serialize;

use super::error::{BadFlagValue, CommandError};
use super::output;
use crate::app::client::{ConnectError, Connection, Found, Route, Session};
use crate::app::report::Work;

fn namespace(text: &str) -> Result<String, BadFlagValue> {
    if names::dns_label(text) == text {
        Ok(text.into())
    } else {
        Err(BadFlagValue::Namespace)
    }
}

/// `-n`.
#[derive(Clone, Default, clap::Args)]
pub struct Namespace {
    /// The namespace to use [default: the namespace of the kubeconfig's context]
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
}

impl Namespace {
    pub async fn open(&self, connection: &Connection) -> Result<Session, ConnectError> {
        Session::open(connection, self.namespace.as_deref()).await
    }
}

/// `-n`, `-A` and `-l`.
#[derive(Clone, Default, clap::Args)]
pub struct Selection {
    #[command(flatten)]
    pub place: Namespace,
    /// Look in all namespaces, which needs permission to list work in the whole cluster
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Select the work that has these labels, such as `team=ml,tier!=test`
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    pub selector: Option<String>,
}

impl Selection {
    /// The namespace to pass to `Session::list` and `Session::work`, which is empty for all.
    pub fn namespace<'a>(&self, session: &'a Session) -> &'a str {
        if self.all_namespaces {
            ""
        } else {
            &session.namespace
        }
    }

    /// The selected work, by namespace and oldest first. A kind that cannot be read is a warning, unless none can be.
    pub async fn work(&self, session: &Session) -> Result<Vec<Work>, CommandError> {
        let mut listing = session
            .selected_work(
                self.namespace(session),
                self.selector.as_deref().unwrap_or_default(),
            )
            .await;
        if let Some(error) = listing.unread.first().filter(|_| listing.kinds_read == 0) {
            let is_too_wide = self.all_namespaces && error.code == Some(403);
            return Err(if is_too_wide {
                CommandError::AllNamespaces(error.clone())
            } else {
                error.clone().into()
            });
        }
        if listing.kinds_read == 0 {
            return Err(CommandError::NoKinds);
        }
        listing
            .unread
            .iter()
            .for_each(|error| output::warn(&error.message));
        listing
            .work
            .sort_by_key(|work| (work.object.meta.namespace.clone(), work.created()));
        Ok(listing.work)
    }

    pub fn nothing(&self, session: &Session) -> String {
        match self.namespace(session) {
            "" => "No work found.".into(),
            namespace => format!(
                "No work found in namespace {}.",
                crate::app::report::text::safe(namespace)
            ),
        }
    }
}

/// Work by its names, by `-l`, or `--all` of it.
#[derive(clap::Args)]
pub struct Targets {
    /// The name of the work, such as `train`, or `job/train` or `sparkapplication/pi` if two kinds share the name
    #[arg(value_name = "NAME", required_unless_present_any = ["selector", "all"])]
    #[arg(conflicts_with_all = ["selector", "all", "all_namespaces"])]
    names: Vec<String>,
    /// Select all work in the namespace, except schedules and work that is an item of other work
    #[arg(long, conflicts_with = "selector")]
    all: bool,
    #[command(flatten)]
    selection: Selection,
}

impl Targets {
    pub fn are_named(&self) -> bool {
        !self.names.is_empty()
    }

    /// Fails if any name is wrong, before anything is done. Schedules, and items of other work, are found only by name.
    pub async fn find(
        &self,
        connection: &Connection,
        farthest: Route,
    ) -> Result<(Session, Vec<Found>), CommandError> {
        // An unset shell variable must not select everything.
        if self
            .selection
            .selector
            .as_ref()
            .is_some_and(|selector| selector.trim().is_empty())
        {
            return Err(CommandError::EmptySelector);
        }
        let session = self.selection.place.open(connection).await?;
        let mut all = futures::future::try_join_all(
            self.names.iter().map(|name| session.find(name, farthest)),
        )
        .await?;
        if !self.are_named() {
            let work = self.selection.work(&session).await?.into_iter();
            let own = work.filter(|work| work.object.meta.membership().is_none());
            all = own.map(|work| Found::Work(Box::new(work))).collect();
        }
        if all.is_empty() {
            output::note(&self.selection.nothing(&session));
        }
        Ok((session, all))
    }
}

/// The values of `-o` for data: `#[arg(short, long, value_name = "FORMAT")] output: Option<Format>`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Format {
    /// Serializes `data` without a final newline, for `output::say`.
    pub fn text(self, data: &impl Serialize) -> Result<String, CommandError> {
        let text = match self {
            Self::Json => serde_json::to_string_pretty(data)?,
            Self::Yaml => serde_saphyr::to_string(data)?,
        };
        // serde_json leaves DEL and the C1 controls as they are, and some terminals obey those.
        let escaped = |c: char| {
            if c.is_control() && c > '~' {
                format!("\\u{:04x}", c as u32)
            } else {
                c.into()
            }
        };
        Ok(text
            .strip_suffix('\n')
            .unwrap_or(&text)
            .chars()
            .map(escaped)
            .collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_is_printed_without_controls_and_reads_back_the_same() {
        let data =
            serde_json::json!({"a": "x\x1b\x7f\u{9b}\ny", "b": "\u{9b}", "c": "two\nlines\n"});
        for format in [Format::Json, Format::Yaml] {
            let text = format.text(&data).unwrap() + "\n";
            assert!(
                !text.contains(|c: char| c.is_control() && c != '\n'),
                "{text:?}"
            );
            assert_eq!(muster_api::testing::yaml::<serde_json::Value>(&text), data);
        }
    }
}
