//! One item, validated: the object that it creates, its task groups, and its rules.

use std::sync::Arc;

use muster_api::{
    Existing, GroupKind, ItemSpec, ItemState, ItemStatus, Labels, OnMissing, Readiness,
    RetainPolicy, Role, Span, TaskGroupSpec, Template, json, names,
};
use serde::Deserialize;
use serde_json::Value;

use super::ends::{EndRules, deletes_itself};
use super::error::ItemError;
use super::rule::{self, Side, first_that_holds};
use super::{
    AllowedKinds, Group, MAX_GROUPS, ObjectCounts, Owner, Path, Source, check_group_count,
    default_end_rules, groups, infer, kinds, naming, pod_templates,
};

#[derive(Clone, Debug, Default)]
pub struct Item {
    pub name: String,
    pub role: Role,
    /// Positions of the items that must be complete first.
    pub after: Vec<usize>,
    pub on_missing: OnMissing,
    /// The object that Muster creates for the item. `None` if the item has no template: it then only books room for
    /// pods that something else creates, such as a Spark driver's executors.
    pub target: Option<Target>,
    /// The user's own object or pods that the item stands for. Such an object is the `target`, without a template.
    pub existing: Option<Arc<Existing>>,
    pub groups: Vec<Group>,
    /// The item's pods can run on once it is complete, as a Deployment's do, so it stays booked beside the items that
    /// come after it.
    pub outlives_completion: bool,
    /// The item's object is a nested wrapper, whose pods are booked by this one.
    pub is_wrapper: bool,
    pub optional: bool,
    /// The position of the item whose pods make its pods.
    pub made_by: Option<usize>,
    pub start_timeout: Option<Span>,
    pub idle_timeout: Option<Span>,
    pub readiness: Option<Readiness>,
    pub retain: Option<RetainPolicy>,
    pub(super) ends: EndRules,
}

/// The object that an item creates.
#[derive(Clone, Debug)]
pub struct Target {
    pub api_version: String,
    pub kind: GroupKind,
    pub name: String,
    /// Muster generated the name. A running attempt keeps the name in its record, even if an edit would generate
    /// another.
    pub(super) is_name_generated: bool,
    /// The edit from `ItemKind::stop_pods_at_end`, if later items need the resources of its pods.
    pub(super) stop_pods_at_end: Option<fn(&mut Value)>,
    /// `None` if the object is the user's own, or the item was edited out of the spec while its attempt ran.
    pub template: Option<Template>,
    /// The object could be deleted as soon as it ends, so it carries Muster's finalizer until its result is stored.
    pub needs_finalizer: bool,
    /// The object's pod templates are in a child, which must get the gate before the object may run.
    pub starts_suspended: bool,
    pub counts: ObjectCounts,
}

/// Gives the task groups of a template that is itself a wrapper, and `None` for any other.
pub type Inner<'a> = &'a dyn Fn(&Target, &Value) -> Option<Result<Vec<Group>, ItemError>>;

/// What validation needs to know from the controller's flags and the wrapper's dialect.
pub struct ValidationContext<'a> {
    pub allowed: &'a AllowedKinds,
    /// Further kinds that the wrapper's dialect may use.
    pub own: &'a [GroupKind],
    pub inner: Inner<'a>,
}

impl ValidationContext<'_> {
    pub(super) fn check(&self, kind: &GroupKind) -> Result<(), ItemError> {
        if self.own.contains(kind) {
            Ok(())
        } else {
            self.allowed.check(kind)
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head {
    api_version: String,
    kind: String,
    #[serde(default)]
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    generate_name: String,
    namespace: String,
    // Read so that a wrong type is refused before anything is added to them.
    #[serde(rename = "labels")]
    _labels: Labels,
    #[serde(rename = "annotations")]
    _annotations: Labels,
    #[serde(rename = "finalizers")]
    _finalizers: Vec<String>,
}

impl Target {
    fn new(
        item: &str,
        template: &Template,
        object: &Value,
        owner: &Owner,
    ) -> Result<Self, ItemError> {
        json::check_maps("template", object, &["/metadata"])?;
        let Head {
            api_version,
            kind,
            metadata,
        } = json::read_tree("template", object)?;
        if !metadata.namespace.is_empty() && metadata.namespace != owner.namespace {
            return Err(ItemError::OtherNamespace {
                given: metadata.namespace,
                own: owner.namespace.clone(),
            });
        }
        let (kind, is_name_generated) =
            (GroupKind::of(&api_version, &kind), metadata.name.is_empty());
        let name = if is_name_generated {
            naming::generate(
                &kinds::of(&kind).name_rules(&object["spec"], &owner.namespace),
                owner,
                item,
                &metadata.generate_name,
            )
        } else {
            metadata.name
        };
        if !names::is_plain_name(&name) {
            return Err(ItemError::InvalidName(name));
        }
        if !api_version.splitn(2, '/').all(names::is_plain_name) {
            return Err(ItemError::InvalidApiVersion(api_version));
        }
        let (template, counts) = (
            Some(template.clone()),
            kinds::of(&kind).quota_counts(&object["spec"]),
        );
        Ok(Self {
            api_version,
            kind,
            name,
            is_name_generated,
            stop_pods_at_end: None,
            template,
            needs_finalizer: false,
            starts_suspended: false,
            counts,
        })
    }

    fn without_template(api_version: &str, kind: &str, name: &str) -> Self {
        Self {
            api_version: api_version.to_owned(),
            kind: GroupKind::of(api_version, kind),
            name: name.to_owned(),
            is_name_generated: false,
            stop_pods_at_end: None,
            template: None,
            needs_finalizer: false,
            starts_suspended: false,
            counts: ObjectCounts::default(),
        }
    }

    /// A warning for a name that the API server accepts, although the kind's controller will make no pods for it.
    fn name_warning(&self) -> Option<String> {
        let (length, kind, limit) = (
            self.name.len(),
            &self.kind.kind,
            kinds::of(&self.kind).max_name_length()?,
        );
        (length > limit).then(|| {
            format!("its name has {length} characters, but a {kind}'s can have at most {limit}")
        })
    }
}

impl Item {
    /// `is_followed` says that another item comes after it.
    pub(super) fn new(
        spec: &ItemSpec,
        is_followed: bool,
        owner: &Owner,
        validation: &ValidationContext,
        warnings: &mut Vec<String>,
    ) -> Result<Self, ItemError> {
        let &ItemSpec {
            optional,
            start_timeout,
            readiness,
            retain,
            ..
        } = spec;
        let on_missing = if optional {
            OnMissing::Recreate
        } else {
            spec.on_missing
        };
        let mut item = Self {
            name: spec.name.clone(),
            on_missing,
            optional,
            start_timeout,
            readiness,
            retain,
            ..Self::default()
        };
        item.idle_timeout = spec.idle_timeout;
        if item.idle_timeout.is_some()
            && (spec.template.is_some() || spec.made_by.is_some() || spec.role != Some(Role::Task))
        {
            return Err(ItemError::InvalidIdleTimeout);
        }
        let Some(template) = &spec.template else {
            if spec
                .complete_when
                .iter()
                .chain(&spec.fail_when)
                .any(|rules| !rules.is_empty())
            {
                return Err(ItemError::RulesWithoutTemplate);
            }
            item.groups = groups::resolve(Vec::new(), &spec.task_groups, &Value::Null, warnings)?;
            if item.groups.is_empty() {
                return Err(ItemError::Empty);
            }
            item.role = spec.role.unwrap_or_default();
            if let Some(existing) = &spec.existing {
                item.stand_for(existing, spec)?;
            }
            return Ok(item);
        };
        let object = template.tree().map_err(ItemError::Template)?;
        let mut target = Target::new(&spec.name, template, &object, owner)?;
        validation.check(&target.kind)?;
        warnings.extend(target.name_warning());
        if let Some(groups) = (validation.inner)(&target, &object).transpose()? {
            let groups = groups
                .into_iter()
                .map(|group| Group {
                    source: Source::Nested,
                    template_file: None,
                    ..group
                })
                .collect();
            item.groups = groups::merge(groups, &spec.task_groups, &object, warnings)?;
            // A nested wrapper has timeouts and retries of its own, so it gets no start timeout here by default.
            (item.is_wrapper, item.start_timeout) = (true, start_timeout.or(Some(Span::ZERO)));
        } else {
            item.find_groups(spec, &mut target, &object, warnings)?;
        }
        item.find_ends(spec, &target.kind)?;
        if is_followed {
            item.plan_handover(spec, &mut target, &object, warnings);
        }
        let has_end = !item.ends.complete.is_empty();
        let may_vanish = target.kind == GroupKind::POD
            || item.is_wrapper
            || target.stop_pods_at_end.is_some()
            || deletes_itself(&object);
        target.needs_finalizer = has_end && may_vanish;
        Ok(Self {
            target: Some(target),
            ..item
        })
    }

    fn stand_for(&mut self, existing: &Existing, spec: &ItemSpec) -> Result<(), ItemError> {
        self.existing = Some(Arc::new(existing.clone()));
        self.groups
            .iter_mut()
            .zip(&spec.task_groups)
            .for_each(|(group, declared)| {
                group.source = Source::Existing;
                group.expected = if declared.starts_later {
                    0
                } else {
                    group.min_member
                };
            });
        if existing.is_pods() {
            return Ok(());
        }
        let target =
            Target::without_template(&existing.api_version, &existing.kind, &existing.name);
        self.find_ends(spec, &target.kind)?;
        self.target = Some(target);
        Ok(())
    }

    /// For an item that others come after: decides whether they can reuse its booking, or its pods may still be running
    /// then.
    fn plan_handover(
        &mut self,
        spec: &ItemSpec,
        target: &mut Target,
        object: &Value,
        warnings: &mut Vec<String>,
    ) {
        let kind = kinds::of(&target.kind);
        let own_and_given = kind.end_rules().zip(spec.complete_when.as_ref());
        self.outlives_completion |=
            own_and_given.is_some_and(|(own, given)| own.may_hold_early(given));
        if !self.outlives_completion {
            target.stop_pods_at_end = kind.stop_pods_at_end(object, warnings);
        }
    }

    fn find_groups(
        &mut self,
        spec: &ItemSpec,
        target: &mut Target,
        object: &Value,
        warnings: &mut Vec<String>,
    ) -> Result<(), ItemError> {
        let mut inferred = infer(&target.kind, &target.name, object)?;
        if kinds::of(&target.kind).has_templates_in_child() {
            let describes_pods = |group: &TaskGroupSpec| {
                group.selector.is_some()
                    || group.pod_template.is_some()
                    || !group.match_first.is_empty()
            };
            // The author's own account of the pods replaces Muster's, which would book them a second time.
            target.starts_suspended =
                spec.task_groups.len() <= 1 && !spec.task_groups.iter().any(describes_pods);
            inferred = inferred.filter(|_| target.starts_suspended);
        }
        let known = default_end_rules(&target.kind);
        self.outlives_completion = inferred.is_some() && known.is_none();
        let unknown = if inferred.is_none() {
            pod_templates(object)
        } else {
            Vec::new()
        };
        self.groups = groups::resolve(
            inferred.unwrap_or_default(),
            &spec.task_groups,
            object,
            warnings,
        )?;
        // It is not known how many pods such a template makes. Give it a group with no minimum, so that each pod is
        // still gated and charged.
        for (index, (path, _)) in unknown.into_iter().take(MAX_GROUPS).enumerate() {
            let is_covered = self
                .groups
                .iter()
                .any(|group| group.source == Source::Path(path.clone()));
            let path = path.to_string();
            if !is_covered && !path.starts_with("status.") {
                warnings.push(format!(
                    "no room is booked for the pods of {path}; add a task group with that path"
                ));
                let name = format!("unbooked-{index}");
                let group = TaskGroupSpec {
                    name,
                    path: Some(path),
                    min_member: Some(0),
                    ..TaskGroupSpec::default()
                };
                self.groups
                    .extend(groups::resolve(Vec::new(), &[group], object, warnings)?);
            }
        }
        check_group_count(self.groups.len())?;
        if known.is_some() && self.groups.is_empty() {
            warnings.push("no room is booked for its pods, which its template does not show; add a task group".into());
        }
        Ok(())
    }

    fn find_ends(&mut self, spec: &ItemSpec, kind: &GroupKind) -> Result<(), ItemError> {
        self.ends = default_end_rules(kind).unwrap_or_default();
        let pod = self
            .groups
            .iter()
            .find(|group| group.source == Source::Path(Path::default()))
            .map(|group| &group.spec);
        let containers = pod.map(|pod| {
            pod.containers
                .iter()
                .chain(&pod.init_containers)
                .map(|c| c.name.as_str())
        });
        let containers: Option<Vec<_>> = containers.map(Iterator::collect);
        if let Some(rules) = &spec.complete_when {
            self.ends.complete = rule::compile(rules, Side::Complete, containers.as_deref())?;
        }
        if let Some(rules) = &spec.fail_when {
            let known = std::mem::replace(
                &mut self.ends.fail,
                rule::compile(rules, Side::Fail, containers.as_deref())?,
            );
            self.ends.fallback_fail = if rules.is_empty() { Vec::new() } else { known };
        }
        let has_end = !self.ends.complete.is_empty();
        self.role = spec
            .role
            .unwrap_or(if has_end { Role::Task } else { Role::Support });
        if self.role == Role::Task && !has_end {
            return Err(ItemError::TaskWithoutEnd);
        }
        Ok(())
    }

    /// Rebuilds an item that was edited out of the spec from its record.
    pub(super) fn recorded(status: &ItemStatus) -> Self {
        let kind = GroupKind::of(&status.api_version, &status.kind);
        let target = (!status.kind.is_empty()).then(|| {
            Target::without_template(&status.api_version, &status.kind, &status.object_name)
        });
        // A stopping Spark driver deletes its own Service, which must not fail an attempt that succeeded.
        let on_missing = if status.role == Role::Task {
            OnMissing::Fail
        } else {
            OnMissing::Ignore
        };
        let ends = default_end_rules(&kind).unwrap_or_default();
        Self {
            name: status.name.clone(),
            target,
            on_missing,
            ends,
            ..Self::default()
        }
    }

    pub(super) fn is(&self, status: &ItemStatus) -> bool {
        let (kind, name) = self
            .target
            .as_ref()
            .map_or(("", ""), |target| (&target.kind.kind, &target.name));
        let is_generated = self
            .target
            .as_ref()
            .is_some_and(|target| target.is_name_generated);
        (&self.name, kind, self.role) == (&status.name, &status.kind, status.role)
            && (is_generated || name == status.object_name)
    }

    pub fn has_end(&self) -> bool {
        !self.ends.complete.is_empty() || (self.target.is_none() && self.role == Role::Task)
    }

    /// Whether its object is due and not there yet, and pods must wait for it.
    pub fn is_awaited(&self, status: &ItemStatus) -> bool {
        self.target.is_some()
            && !self.optional
            && status.due_at.is_some()
            && status.state == ItemState::Pending
    }

    pub fn has_rules(&self) -> bool {
        !self.ends.complete.is_empty() || !self.ends.fail.is_empty()
    }

    pub fn makes_pods(&self) -> bool {
        !self.groups.is_empty()
    }

    /// How many of its pods must come up for it to have started.
    pub fn expected_pods(&self) -> u32 {
        self.groups.iter().map(|group| group.expected).sum()
    }

    pub fn is_pod(&self) -> bool {
        self.target
            .as_ref()
            .is_some_and(|target| target.kind == GroupKind::POD)
    }

    /// The pod that the `madeBy` item would create, for a dry run. Only a group with a `templateFile` has a complete
    /// enough template.
    pub fn made_pod(&self, name: &str) -> Option<(&Group, Value)> {
        let group = self
            .groups
            .iter()
            .find(|group| group.template_file.is_some())?;
        let mut pod = group.template.as_ref()?.tree().ok()?;
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod["metadata"]["name"] = name.into();
        Some((group, pod))
    }

    /// Why the object is complete, if it is.
    pub fn completion(&self, object: &Value) -> Option<String> {
        first_that_holds(&self.ends.complete, object)
    }

    /// Why the object has failed, if it has.
    pub fn failure(&self, object: &Value) -> Option<String> {
        let dead_end = || {
            first_that_holds(&self.ends.fallback_fail, object)
                .filter(|_| self.completion(object).is_none())
        };
        first_that_holds(&self.ends.fail, object).or_else(dead_end)
    }
}
