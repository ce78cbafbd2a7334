//! `muster list`.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use muster_api::{State, Time, WrapperSpec, labels};
use muster_engine::{Collection, Event};
use muster_workload::view::Uid;
use serde_json::{Value, json};

use super::error::CommandError;
use super::flags::{Format, Selection};
use super::output::{note, say, show, warn};
use crate::app::client::watch::{Selectors, selected};
use crate::app::client::{Connection, Session, runtime};
use crate::app::report::Work;
use crate::app::report::listing::Layout;
use crate::app::report::text::Columns;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Output {
    Wide,
    Json,
    Yaml,
    Name,
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    selection: Selection,
    /// List only work that is in one of these states, such as `pending,failed`
    #[arg(long, value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    state: Vec<State>,
    /// List only work in this queue or in the queues below it
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// List only work that you have submitted
    #[arg(long)]
    mine: bool,
    /// The output format. `wide` adds columns, `json` and `yaml` print the objects, and `name` prints only their names
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,
    /// Keep running after the list, and print each change
    #[arg(short, long)]
    watch: bool,
}

struct Printer<'a> {
    session: &'a Session,
    arguments: &'a Arguments,
    /// Set for `--mine`.
    user: Option<String>,
    layout: Layout,
    columns: Option<Columns>,
}

impl Printer<'_> {
    fn selects(&self, work: &Work) -> bool {
        let Arguments { state, queue, .. } = self.arguments;
        work.matches(state, queue.as_deref())
            && (self.user.as_deref()).is_none_or(|user| work.submitter() == Some(user))
    }

    /// The objects that the user wrote. Plain work whose objects are gone, or cannot be read, is given as its Wrapper.
    async fn objects(&self, all: &[Work]) -> Result<Vec<Value>, CommandError> {
        let (mut objects, mut unread) = (Vec::new(), BTreeSet::new());
        for (work, own) in all.iter().zip(self.session.own_objects(all, "").await) {
            let own = own
                .map_err(|error| unread.insert(error.message))
                .unwrap_or_default();
            let Some(plain) = work.plain.as_ref().filter(|_| !own.is_empty()) else {
                objects.push(work.object.read()?);
                continue;
            };
            for object in own {
                // The items in a list of a built-in kind lack these two fields.
                let mut object: Value = object.read()?;
                object["apiVersion"] = plain.existing.api_version.as_str().into();
                object["kind"] = plain.existing.kind.as_str().into();
                objects.push(object);
            }
        }
        unread.iter().for_each(warn);
        Ok(objects)
    }

    /// Returns false once standard output is closed.
    async fn print(&mut self, all: &[Work], is_gone: bool) -> Result<bool, CommandError> {
        let format = match self.arguments.output {
            Some(Output::Json) => Format::Json,
            Some(Output::Yaml) => Format::Yaml,
            _ if all.is_empty() => return Ok(true),
            Some(Output::Name) => {
                return say(&Vec::from_iter(all.iter().map(Work::reference)).join("\n"));
            }
            Some(Output::Wide) | None => {
                let (head, now) = (
                    self.columns.is_none().then(|| self.layout.head()),
                    jiff::Timestamp::now().into(),
                );
                let rows = head
                    .into_iter()
                    .chain(all.iter().map(|work| self.layout.row(work, now, is_gone)));
                return show(
                    &self
                        .columns
                        .get_or_insert_default()
                        .lines(&Vec::from_iter(rows))
                        .join("\n"),
                );
            }
        };
        let items = self.objects(all).await?;
        if !self.arguments.watch {
            return say(&format.text(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?);
        }
        let start = if format == Format::Yaml { "---\n" } else { "" };
        items.iter().try_fold(true, |is_read, item| {
            Ok(is_read && say(&format!("{start}{}", format.text(item)?))?)
        })
    }

    fn has_changed(&self, before: &Work, after: &Work) -> bool {
        let row = |work| self.layout.row(work, Time::default(), false);
        match self.arguments.output {
            Some(Output::Json | Output::Yaml) => {
                after.object.meta.version() > before.object.meta.version()
            }
            _ => row(before) != row(after),
        }
    }

    /// Prints each change. Work that no longer matches the filter is printed one last time, in its new state.
    async fn watch(&mut self, first: Vec<Work>) -> Result<(), CommandError> {
        let session = self.session;
        let selection = &self.arguments.selection;
        let (dialects, selector) = (muster_dialects::known(), selection.selector.as_deref());
        let selector = selector.filter(|selector| !selector.trim().is_empty());
        // No selector finds the Wrappers of plain work by the user's labels, so they get a watch of their own.
        let native = dialects
            .iter()
            .find(|dialect| *dialect.names() == WrapperSpec::NAMES);
        let of_plain = native
            .filter(|_| selector.is_some())
            .map(|dialect| (dialect, true));
        let watches = dialects
            .iter()
            .map(|dialect| (dialect, false))
            .chain(of_plain);
        let mut events = futures::stream::select_all(watches.map(|(dialect, is_of_plain)| {
            let labels = if is_of_plain {
                Some(labels::OBJECT)
            } else {
                selector
            };
            let by = Selectors {
                labels: labels.map(Into::into),
                fields: None,
            };
            let of = Collection::of(dialect.names());
            let events = selected(
                session.client.clone(),
                &of,
                selection.namespace(session),
                by,
            );
            events
                .map(move |event| (dialect, is_of_plain, event))
                .boxed_local()
        }));
        let mut shown = BTreeMap::from_iter(
            first
                .into_iter()
                .map(|work| (work.object.meta.uid.clone(), work)),
        );
        let (mut unconfirmed, mut told) = (BTreeMap::<_, BTreeSet<Uid>>::new(), BTreeSet::new());
        while let Some((dialect, is_of_plain, event)) = events.next().await {
            let kind = (dialect.names().api_version(), is_of_plain);
            let is_watched = |work: &Work| {
                work.names() == dialect.names()
                    && is_of_plain == (selector.is_some() && work.plain.is_some())
            };
            let (mut changed, mut gone) = (Vec::new(), Vec::new());
            match event {
                Event::Listing => {
                    let its = shown.iter().filter(|(_, work)| is_watched(work));
                    let its = its.map(|(uid, _)| uid.clone()).collect();
                    unconfirmed.insert(kind, its);
                }
                Event::Listed => gone.extend(
                    unconfirmed
                        .remove(&kind)
                        .iter()
                        .flatten()
                        .filter_map(|uid| shown.remove(uid)),
                ),
                Event::Deleted(object) => gone.extend(shown.remove(&object.meta.uid)),
                Event::Applied(object) => {
                    let (uid, work) = (object.meta.uid.clone(), Work::new(dialect, object));
                    if !is_watched(&work) {
                        continue;
                    }
                    unconfirmed.entry(kind).or_default().remove(&uid);
                    let mut matches = self.selects(&work);
                    if let Some(selector) =
                        selector.filter(|_| is_of_plain && matches && !shown.contains_key(&uid))
                    {
                        matches = !session
                            .matching(vec![work.clone()], selector)
                            .await
                            .0
                            .is_empty();
                    }
                    let has_changed = shown
                        .remove(&uid)
                        .map_or(matches, |before| self.has_changed(&before, &work));
                    changed.extend(has_changed.then(|| work.clone()));
                    shown.extend(matches.then_some((uid, work)));
                }
                Event::Failed {
                    code: Some(404 | 410),
                    ..
                } => {}
                Event::Failed { message, .. } => {
                    if told.insert(message.clone()) {
                        warn(&message);
                    }
                }
            }
            if !(self.print(&changed, false).await? && self.print(&gone, true).await?) {
                break;
            }
        }
        Ok(())
    }
}

pub fn run(connection: &Connection, arguments: &Arguments) -> Result<(), CommandError> {
    runtime()?.block_on(async {
        let Arguments {
            selection,
            output,
            watch,
            ..
        } = arguments;
        let session = selection.place.open(connection).await?;
        let mut printer = Printer {
            session: &session,
            arguments,
            user: if arguments.mine {
                Some(session.user().await?)
            } else {
                None
            },
            layout: Layout {
                namespaces: selection.all_namespaces,
                wide: *output == Some(Output::Wide),
            },
            columns: None,
        };
        let mut all = selection.work(&session).await?;
        let unrecorded = all.iter().filter(|work| work.submitter().is_none()).count();
        all.retain(|work| printer.selects(work));
        if all.is_empty() && matches!(output, None | Some(Output::Wide)) {
            note(&selection.nothing(&session));
        }
        if arguments.mine && unrecorded > 0 {
            warn(format!(
                "--mine leaves out work whose submitter was not recorded ({unrecorded} here)"
            ));
        }
        session
            .absent_controller_warning()
            .await
            .inspect(|words| warn(words));
        if printer.print(&all, false).await? && *watch {
            printer.watch(all).await
        } else {
            Ok(())
        }
    })
}
