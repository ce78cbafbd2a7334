//! Which work the list shows: a search, filters and a page, all of which are in its address.

use std::collections::BTreeSet;

use strum::VariantArray;

use super::stage::Stage;
use super::store::{Id, Row, Store};
use crate::app::report::Kind;
use crate::app::report::queues::with_ancestors;

pub const PAGE: usize = 50;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub search: String,
    pub stage: Option<Stage>,
    pub namespace: String,
    /// With the queues below it.
    pub queue: String,
    pub kind: String,
    pub user: String,
    /// From 0.
    pub page: usize,
}

#[derive(Default)]
pub struct Found<'a> {
    pub rows: Vec<(&'a Id, &'a Row)>,
    /// The page that was asked for, or the last if there are fewer.
    pub page: usize,
    pub total: usize,
    /// For each stage, what choosing it would find.
    pub counts: [usize; Stage::VARIANTS.len()],
    pub namespaces: BTreeSet<&'a str>,
    pub kinds: BTreeSet<Kind>,
    pub users: BTreeSet<&'a str>,
    /// The queues that have work, and their ancestors.
    pub queues: BTreeSet<&'a str>,
}

pub fn parameter(query: &str, name: &str) -> String {
    form_urlencoded::parse(query.as_bytes())
        .find(|(key, _)| key == name)
        .unwrap_or_default()
        .1
        .into_owned()
}

impl Filter {
    pub fn read(query: &str) -> Self {
        let get = |name| parameter(query, name);
        Self {
            search: get("q"),
            stage: Stage::VARIANTS
                .iter()
                .copied()
                .find(|stage| stage.word() == get("state")),
            namespace: get("namespace"),
            queue: get("queue"),
            kind: get("kind"),
            user: get("user"),
            page: get("page")
                .parse::<usize>()
                .unwrap_or_default()
                .saturating_sub(1),
        }
    }

    pub fn address(&self) -> String {
        let page = if self.page == 0 {
            String::new()
        } else {
            (self.page + 1).to_string()
        };
        let pairs = [
            ("q", self.search.as_str()),
            ("state", self.stage.map_or("", Stage::word)),
            ("namespace", &self.namespace),
            ("queue", &self.queue),
            ("kind", &self.kind),
            ("user", &self.user),
            ("page", &page),
        ];
        let given = pairs.into_iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(given)
            .finish();
        format!("/work{}{query}", if query.is_empty() { "" } else { "?" })
    }

    fn has_queue(&self, name: &str) -> bool {
        name.strip_prefix(&self.queue)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }

    pub fn find<'a>(&self, store: &'a Store) -> Found<'a> {
        let (mut found, search) = (Found::default(), self.search.to_lowercase());
        let words = Vec::from_iter(search.split_whitespace());
        let dialects = store.work.iter().map(|(names, _)| Kind::of(names));
        let kind = dialects
            .chain(Kind::plain())
            .find(|kind| kind.resource() == self.kind);
        for (_, table) in &store.work {
            for (id, row) in &table.rows {
                found.namespaces.insert(&id.namespace);
                let mut queues = row
                    .charge
                    .iter()
                    .flat_map(|charge| &charge.queues)
                    .chain([&row.summary.queue]);
                found.queues.extend(queues.clone().map(String::as_str));
                found.kinds.insert(row.kind);
                found.users.insert(&row.user);
                if (self.kind.is_empty() || kind == Some(row.kind))
                    && (self.namespace.is_empty() || id.namespace == self.namespace)
                    && (self.user.is_empty() || row.user == self.user)
                    && (self.queue.is_empty() || queues.any(|name| self.has_queue(name)))
                    && words.iter().all(|word| row.words.contains(word))
                {
                    let stage = row.stage;
                    found.counts[stage as usize] += 1;
                    found.rows.extend(
                        self.stage
                            .is_none_or(|wanted| wanted == stage)
                            .then_some((id, row)),
                    );
                }
            }
        }
        found.queues = found.queues.into_iter().flat_map(with_ancestors).collect();
        found.total = found.rows.len();
        found.page = self.page.min(found.total.saturating_sub(1) / PAGE);
        found.rows.sort_by_key(|(id, _)| *id);
        found.rows = found
            .rows
            .into_iter()
            .skip(found.page * PAGE)
            .take(PAGE)
            .collect();
        found
    }
}

#[cfg(test)]
mod tests {
    use muster_engine::Event;
    use proptest::prelude::*;

    use super::*;
    use crate::app::report::Work;

    /// Wrapper `w<n>` is n minutes younger than `w0`.
    fn store(statuses: &[&str]) -> Store {
        let mut store =
            Store::new([Work::example("wrapper", "{metadata: {}}").names()].into_iter());
        for (n, status) in statuses.iter().enumerate() {
            let created = format!("2026-01-01T{:02}:{:02}:00Z", n / 60, n % 60);
            let metadata = format!(
                "{{name: w{n}, namespace: n{}, creationTimestamp: '{created}'}}",
                n % 2
            );
            let work = Work::example(
                "wrapper",
                &format!("{{metadata: {metadata}, status: {{{status}}}}}"),
            );
            store.work[0]
                .1
                .apply(Event::Applied(work.object.clone()), |_| {
                    Some(Row::of(&work))
                });
        }
        store
    }

    fn names(store: &Store, query: &str) -> Vec<String> {
        Filter::read(query)
            .find(store)
            .rows
            .iter()
            .map(|(id, _)| id.name.to_string())
            .collect()
    }

    #[test]
    fn filters_and_words_narrow_the_list_together() {
        let store = store(&[
            "state: Pending, queue: root.a, message: Short of GPUs",
            "state: Requeuing, queue: root.a.b, user: ana",
            "state: Failed, queue: root.ab, additionalQueues: [root.c]",
        ]);
        for (query, found) in [
            ("", "w2 w1 w0"),
            ("state=waiting", "w0"),
            ("state=requeuing", "w1"),
            ("q=waiting", "w0"),
            ("q=pending", "w0"),
            ("queue=root.a", "w1 w0"),
            ("queue=root.c", "w2"),
            ("namespace=n0&state=failed", "w2"),
            ("q=gpus+SHORT", "w0"),
            ("q=gpus+w1", ""),
            ("kind=wrappers.muster.dev&q=n1/", "w1"),
            ("kind=other", ""),
            ("user=ana", "w1"),
            ("user=namespace:n0", "w2 w0"),
        ] {
            assert_eq!(names(&store, query).join(" "), found, "{query}");
        }
        assert_eq!(
            Filter::read("state=failed&namespace=n0")
                .find(&store)
                .counts,
            [1, 0, 0, 0, 1, 0, 0]
        );
        let menu = Vec::from_iter(Filter::default().find(&store).queues);
        assert_eq!(menu, ["root", "root.a", "root.a.b", "root.ab", "root.c"]);
    }

    #[test]
    fn pages_hold_each_wrapper_once_and_one_past_the_end_is_the_last() {
        let store = store(&["state: Pending"; PAGE + 1]);
        assert_eq!(
            names(&store, "page=x"),
            Vec::from_iter((1..=PAGE).rev().map(|n| format!("w{n}")))
        );
        assert_eq!(names(&store, "page=2"), ["w0"]);
        assert_eq!(names(&store, "page=18446744073709551615"), ["w0"]);
    }

    proptest! {
        #![proptest_config(muster_api::testing::seeded(128))]

        #[test]
        fn an_address_reads_back_as_its_filter(search in ".{1,20}", queue in ".{0,9}", page in 0usize..9) {
            let filter = Filter { search, queue, page, stage: Some(Stage::Failed), ..Filter::default() };
            prop_assert_eq!(Filter::read(&filter.address()["/work?".len()..]), filter);
        }
    }
}
