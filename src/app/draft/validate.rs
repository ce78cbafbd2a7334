//! Validates a draft with the controller's own translation.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_api::{GroupKind, PODS, WrapperStatus, json, names};
use muster_dialects::{ConfigMaps, Context, Dialect, Translation, apply_overrides, schedule};
use muster_dispatch::{Gang, GangBuilder};
use muster_engine::TranslatedSpec;
use muster_engine::settings::Settings;
use muster_workload::item::{Item, Owner};
use muster_workload::view::Raw;
use serde_json::Value;

use super::error::in_template;
use super::{Draft, DraftError, kind_of};

/// Finding a warning's line searches the file, so an unlimited number would take too long.
const MAX_WARNINGS: usize = 100;

pub struct Validator {
    pub settings: Settings,
    /// The ConfigMaps that are among the drafts, or were read from the cluster.
    pub config_maps: ConfigMaps,
    /// The drafts that are pods of a gang, by the gang's name.
    gangs: BTreeMap<String, Vec<Draft<'static>>>,
}

pub struct Validated {
    pub dialect: Arc<dyn Dialect>,
    pub object: Raw,
    pub translated: TranslatedSpec,
    /// The warnings have no file and line yet.
    pub warnings: Vec<String>,
    /// For each item whose pods are made from a template file, as Spark's executors are: its name, and one such pod.
    later_pods: Vec<(String, Value)>,
}

/// An object that the work will lead to, near enough for a dry run.
pub struct PlannedObject {
    /// Such as `item "train": `.
    pub subject: String,
    pub is_optional: bool,
    pub object: Value,
}

impl Validator {
    pub fn new(settings: Settings, drafts: &[Draft]) -> Self {
        let maps = drafts
            .iter()
            .filter(|draft| draft.kind().names() == ("", "ConfigMap"));
        let data = |draft: &Draft| json::read_tree("", &draft.object["data"]).unwrap_or_default();
        let mut validator = Self {
            settings,
            config_maps: maps.map(|draft| (draft.name(), data(draft))).collect(),
            gangs: BTreeMap::new(),
        };
        validator.gather_gangs(drafts);
        validator
    }

    /// Notes the pods of each gang as they are now.
    pub fn gather_gangs(&mut self, drafts: &[Draft]) {
        self.gangs.clear();
        for (gang, pod) in drafts
            .iter()
            .filter_map(|draft| Some((draft.gang()?, draft)))
        {
            self.gangs
                .entry(gang.to_owned())
                .or_default()
                .push(Draft::new(pod.object.clone()));
        }
    }

    pub fn dialect(&self, draft: &Draft) -> Option<&Arc<dyn Dialect>> {
        // Two dialects can be versions of one kind, and one dialect can have several versions.
        let of_kind = self
            .settings
            .dialects
            .iter()
            .filter(|dialect| dialect.names().group_kind() == draft.kind());
        of_kind.min_by_key(|dialect| dialect.names().api_version() != draft.api_version())
    }

    /// Whether it is a wrapper or plain work, or makes either.
    pub fn is_work(&self, draft: &Draft) -> bool {
        self.dialect(draft).is_some() || self.is_schedule(draft) || draft.is_plain_work()
    }

    /// Whether it makes work on a schedule.
    pub fn is_schedule(&self, draft: &Draft) -> bool {
        draft.kind() == schedule::NAMES.group_kind()
            || (draft.is_cron_job() && draft.is_plain_work())
    }

    /// Validates the Wrapper that the controller would make. A gang is validated once, with its first pod.
    fn validate_plain(
        &self,
        draft: &Draft,
        namespace: &str,
    ) -> Result<Option<Validated>, DraftError> {
        if self.settings.plain.is_exempt(namespace) {
            return Err(DraftError::ExemptNamespace(namespace.into()));
        }
        let gang = draft.gang().and_then(|name| self.gangs.get(name));
        let gang = gang.map_or(&[][..], Vec::as_slice);
        if draft.has_unknown_size()
            || gang.iter().position(|pod| pod.name() == draft.name()) > Some(0)
        {
            return Ok(None);
        }
        let (wrapper, warning) = draft.plain_wrapper(gang, &self.settings.plain)?;
        let mut validated = self.validate(&Draft::new(wrapper), namespace)?;
        if let Some(validated) = &mut validated {
            validated.warnings.extend(warning);
        }
        Ok(validated)
    }

    /// The object as the API server would store it. Its UID only seeds ids, which must differ between applications.
    pub(super) fn stored(draft: &Draft, namespace: &str, name: &str) -> Result<Raw, DraftError> {
        let mut object = draft.object.clone();
        let metadata = &mut object["metadata"];
        (metadata["name"], metadata["namespace"]) = (name.into(), namespace.into());
        metadata["uid"] = names::digest(&format!("{namespace}/{name}"), 32).into();
        Ok(json::read("", &object.to_string())?)
    }

    fn in_context<T>(
        &self,
        dialect: &dyn Dialect,
        object: &Raw,
        record: &WrapperStatus,
        with: impl FnOnce(&Context) -> T,
    ) -> T {
        let (namespace, name) = (object.meta.namespace.clone(), object.meta.name.clone());
        let owner = &Owner {
            names: dialect.names(),
            namespace,
            name,
            uid: Default::default(),
        };
        let (attempt, config_maps) = (record.attempt.max(1), &self.config_maps);
        with(&Context {
            object,
            owner,
            record,
            attempt,
            config_maps,
            trees: &Default::default(),
        })
    }

    pub(super) fn translate(
        &self,
        dialect: &dyn Dialect,
        object: &Raw,
        record: &WrapperStatus,
    ) -> Result<Translation, DraftError> {
        let mut translation = self.in_context(dialect, object, record, |context| {
            dialect.translate(context)
        })?;
        apply_overrides(&mut translation.spec, &object.meta)?;
        Ok(translation)
    }

    /// Returns `None` if the draft is not work, is a later pod of a gang, or has an unknown size. For a schedule,
    /// one sample run is validated.
    pub fn validate(
        &self,
        draft: &Draft,
        namespace: &str,
    ) -> Result<Option<Validated>, DraftError> {
        if draft.name().is_empty() {
            return Err(DraftError::NoName);
        }
        if !self.is_work(draft) {
            return Ok(None);
        }
        let is_word =
            |word: &str| names::dns_label(&format!("{word:.63}")) == word || word.len() > 63;
        if draft.name().len() > 253 || !draft.name().split('.').all(is_word) {
            return Err(DraftError::BadName);
        }
        if draft.is_plain_work() {
            return self.validate_plain(draft, namespace);
        }
        let object = Self::stored(draft, namespace, &draft.name())?;
        let Some(dialect) = self.dialect(draft) else {
            let run = self
                .validate(&Draft::new(schedule::sample_run(&object)?), namespace)
                .map_err(|error| DraftError::InScheduledRun(error.into()))?;
            return Ok(run.map(|run| Validated {
                warnings: run.warnings.iter().map(|text| in_template(text)).collect(),
                ..run
            }));
        };
        let (record, missing_config_maps) =
            (WrapperStatus::default(), self.missing_config_maps(draft));
        // Only the controller knows which further kinds it allows.
        let (mut allowed, mut warnings) = (self.settings.allowed.clone(), Vec::new());
        warnings.extend(missing_config_maps.iter().map(|name| {
            format!("the ConfigMap {name} is not at hand, so its settings are left out here; add it with -f")
        }));
        let mut later_pods = Vec::new();
        for item in self.translate(&**dialect, &object, &record)?.spec.items {
            // Any other pod template only gives a size, and need not be a whole pod.
            let made = item
                .task_groups
                .iter()
                .filter(|group| group.template_file.is_some());
            for mut pod in made.filter_map(|group| group.pod_template.as_ref()?.tree().ok()) {
                let [labels, annotations] = ["labels", "annotations"]
                    .map(|key| pod.pointer(&format!("/metadata/{key}")).cloned());
                let name = names::dns_label(&format!("{}-{}", object.meta.name, item.name));
                let metadata =
                    serde_json::json!({"name": name, "labels": labels, "annotations": annotations});
                let spec = pod.get_mut("spec").map(Value::take);
                let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
                later_pods.push((item.name.clone(), pod));
            }
            let kind = item
                .template
                .and_then(|template| template.tree().ok())
                .as_ref()
                .map(kind_of);
            let is_further = |kind: &GroupKind| {
                allowed.check(kind).is_err() && !dialect.own_kinds().contains(kind)
            };
            if let Some(kind) = kind
                .filter(is_further)
                .filter(|kind| allowed.allow(kind.clone().into()).is_ok())
            {
                warnings.push(format!(
                    "item {:?}: it runs only if the controller has --allow-kind {kind}",
                    item.name
                ));
            }
        }
        let (dialects, scope) = (self.settings.dialects.clone(), self.settings.scope.clone());
        let settings = Settings {
            dialects,
            allowed,
            scope,
            plain: self.settings.plain.clone(),
            drivers: self.settings.drivers.clone(),
            ..self.settings
        };
        let mut translated = self.in_context(&**dialect, &object, &record, |context| {
            TranslatedSpec::new(
                &**dialect,
                &settings,
                context,
                &TranslatedSpec::default(),
                Default::default(),
            )
        });
        translated.fault.take().map_or(Ok(()), Err)?;
        warnings.extend(
            translated
                .translation
                .warnings
                .iter()
                .chain(&translated.validated.warnings)
                .cloned(),
        );
        if warnings.len() > MAX_WARNINGS {
            let more = warnings.drain(MAX_WARNINGS..).count();
            warnings.push(format!("and {more} more"));
        }
        Ok(Some(Validated {
            dialect: dialect.clone(),
            object,
            translated,
            warnings,
            later_pods,
        }))
    }

    /// The objects that the work will create: its items, the pods that those make from a template file, and the same
    /// for items that are wrappers.
    pub fn planned(&self, validated: &Validated) -> Vec<PlannedObject> {
        let mut all = Vec::new();
        let subject = |item: &str| format!("item {item:?}: ");
        for (item, object) in validated.objects() {
            let draft = Draft::new(object);
            let inner = item
                .is_wrapper
                .then(|| {
                    self.validate(&draft, &validated.object.meta.namespace)
                        .ok()?
                })
                .flatten();
            all.push(PlannedObject {
                subject: subject(&item.name),
                is_optional: item.optional,
                object: draft.object,
            });
            let inner = inner.iter().flat_map(|inner| self.planned(inner));
            all.extend(inner.map(|one| PlannedObject {
                subject: subject(&item.name) + &one.subject,
                ..one
            }));
        }
        let pods = validated.later_pods.iter().cloned();
        all.extend(pods.map(|(item, object)| PlannedObject {
            subject: subject(&item),
            is_optional: false,
            object,
        }));
        all
    }

    /// Whether the draft can be an item or a prerequisite of work.
    pub fn goes_with_work(&self, draft: &Draft) -> bool {
        draft.is_prerequisite() || self.settings.allowed.check(&draft.kind()).is_ok()
    }

    /// The ConfigMaps that the draft's translation needs and that have not been read.
    pub fn missing_config_maps(&self, draft: &Draft) -> Vec<String> {
        let object = self.dialect(draft).zip(Self::stored(draft, "", "").ok());
        let names = object
            .into_iter()
            .flat_map(|(dialect, object)| dialect.config_map_names(&object));
        names
            .filter(|name| !self.config_maps.contains_key(name))
            .collect()
    }
}

impl Validated {
    /// The gang as written, before a cluster's LimitRanges, RuntimeClasses and queue add to it.
    pub fn gang(&self) -> Gang {
        let builder = GangBuilder {
            namespace: &self.object.meta.namespace,
            wrapper: &self.object.meta.name,
            queue: &Default::default(),
            defaults: Default::default(),
            priority_classes: &BTreeMap::new(),
            runtime_classes: &BTreeMap::new(),
            devices: &Default::default(),
            topology: None,
            plural: &|_| None,
        };
        builder.gang(&self.translated.validated, &WrapperStatus::default())
    }

    /// A line for each task group, and one for the most that runs at once.
    pub fn request(&self) -> Vec<String> {
        let gang = self.gang();
        let line = |name: &str, pods: String, request: &muster_api::Resources, each| {
            let (request, plural) = (request.without(PODS), if pods == "1" { "" } else { "s" });
            let request = if request.is_empty() {
                "no requests".into()
            } else {
                format!("{request}{each}")
            };
            format!("{name}: {pods} pod{plural}, {request}")
        };
        let groups = gang.groups().map(|group| {
            let most = group
                .max
                .filter(|most| *most > group.count)
                .map(|most| format!(" to {most}"))
                .unwrap_or_default();
            let pods = format!("{}{most}", group.count);
            line(
                &group.name,
                pods.clone(),
                group.request(),
                if pods == "1" { "" } else { " each" },
            )
        });
        let total = gang.request();
        groups
            .chain([line(
                "the gang",
                (total.get(PODS).milli() / 1000).to_string(),
                &total,
                " in all",
            )])
            .collect()
    }

    /// The objects that its items would be, near enough for a dry run, each with its item.
    pub fn objects(&self) -> Vec<(&Item, Value)> {
        let objects = self.translated.validated.items.iter().filter_map(|item| {
            let target = item.target.as_ref()?;
            let mut object = target.template.as_ref()?.tree().ok()?;
            object["metadata"]["name"] = target.name.as_str().into();
            object["metadata"]
                .as_object_mut()?
                .retain(|key, _| !super::SERVER_FIELDS.contains(&key.as_str()));
            Some((item, object))
        });
        objects.collect()
    }
}
