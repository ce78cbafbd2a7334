//! What holds for any objects at all. Few names are used, so that clashes and cycles are common.

use muster_api::Labels;
use muster_workload::view::Raw;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use super::tests::{merge, object, status};
use super::*;

const NODES: &[&str] = &["", "a", "b", "c", "d", "a.b", "a%2Eb", "b:c", "default"];
const TREES: &[&str] = &["t", "t.a"];

fn objects() -> impl Strategy<Value = Vec<Raw>> {
    let child = (select(NODES), 0..4, any::<bool>())
        .prop_map(|(name, cpu, hard)| json!({"name": name, "quotas": {"requests": {"cpu": cpu}, "hardLimit": hard}}));
    let part = (
        select(TREES),
        prop_oneof![1 => Just(""), 3 => select(NODES)],
        prop::collection::vec(child, 0..4),
    );
    prop::collection::vec(part, 0..14).prop_map(|parts| {
        let spec = |parent, children| json!({"parent": parent, "children": children}).to_string();
        let numbered = parts.into_iter().enumerate();
        numbered
            .map(|(number, (tree, parent, children))| object(number, tree, &spec(parent, children)))
            .collect()
    })
}

proptest! {
    #![proptest_config(muster_api::testing::seeded(256))]

    #[test]
    fn the_order_in_which_objects_are_seen_does_not_matter(
        (objects, shuffled) in objects().prop_flat_map(|objects| (Just(objects.clone()), Just(objects).prop_shuffle()))
    ) {
        prop_assert_eq!(merge(&objects), merge(&shuffled));
    }

    #[test]
    fn every_node_is_either_one_queue_below_its_parents_or_reported(objects in objects()) {
        let (forest, mut placed) = (merge(&objects), 0);
        for object in &objects {
            let (status, spec) = (status(&forest, object), Subtree::read(object).spec.unwrap());
            prop_assert_eq!(status.children.len() + status.warnings.len(), spec.children.len());
            placed += status.children.len();
            let nodes = &forest.trees.0[&object.meta.labels["tree"]].nodes;
            for child in &status.children {
                let above = child.path.rsplit_once('.').map(|(above, _)| above);
                prop_assert_eq!(above, nodes.get(&spec.parent).map(|parent| parent.queue.as_str()));
                prop_assert_eq!(above.is_none(), spec.parent.is_empty());
            }
        }
        prop_assert_eq!(placed, forest.queues.len());
    }

    #[test]
    fn a_new_object_takes_no_node_away_and_changes_no_other_tree(objects in objects()) {
        let Some((new, old)) = objects.split_last() else { return Ok(()) };
        let (before, after) = (merge(old), merge(&objects));
        for (name, queue) in &before.queues {
            prop_assert_eq!(&after.queues[name], queue);
        }
        for other in old.iter().filter(|other| other.meta.labels != new.meta.labels) {
            prop_assert_eq!(status(&before, other), status(&after, other));
        }
    }

    #[test]
    fn a_wrapper_that_may_go_has_one_leaf_in_each_tree_and_keeps_it(
        objects in objects(),
        labels in prop::collection::btree_map(select(TREES), select(NODES), 0..3),
    ) {
        let forest = merge(&objects);
        let labels: Labels = labels.into_iter().map(|(tree, node)| (tree.into(), node.into())).collect();
        let choice = forest.trees.choose(&labels, &[]);
        prop_assert_eq!(choice.queues.len(), forest.queues.keys().filter(|name| !name.contains('.')).count());
        for queue in &choice.queues {
            let has_children = forest.queues.keys().any(|other| other.starts_with(&format!("{queue}.")));
            prop_assert!(forest.queues.contains_key(queue) && (choice.fault.is_some() || !has_children));
        }
if choice.fault.is_none() {
prop_assert_eq!(forest.trees.choose(&Labels::new(), &choice.queues).queues, choice.queues);}
    }
}
