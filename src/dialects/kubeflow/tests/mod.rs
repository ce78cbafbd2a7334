mod for_all;
mod objects;
mod pods;
mod problems;
mod settings;
mod status;

use std::collections::BTreeMap;

use muster_api::testing::yaml;
use muster_workload::testing::owner;
use muster_workload::view::Raw;
use serde_json::{Value, json};

use super::{Kubeflow, Settings};
use crate::error::SpecError;
use crate::spark::defaults;
use crate::testing::validate_items;
use crate::{ConfigMaps, Context, Translation, Translator};

fn manifest(spec: &str) -> Value {
    let mut object: Value = yaml(
        "{metadata: {name: pi, namespace: team, uid: uid}, spec: {type: Scala, sparkVersion: 4.0.1, image: spark, \
         mainClass: Pi, mainApplicationFile: 'local:///pi.jar', driver: {}, executor: {}}}",
    );
    for (key, value) in yaml::<BTreeMap<String, Value>>(spec) {
        object["spec"][key] = value;
    }
    object
}

fn as_raw(object: &Value) -> Raw {
    serde_json::from_str(&object.to_string()).unwrap()
}

struct Made(Translation);

fn try_make(
    settings: Settings,
    object: &Value,
    config_maps: &ConfigMaps,
) -> Result<Made, SpecError> {
    let dialect = Kubeflow {
        settings,
        ..Kubeflow::default()
    };
    let (object, record) = (&as_raw(object), &Default::default());
    let translation = dialect.translate(&Context {
        object,
        owner: &owner(),
        record,
        attempt: 1,
        config_maps,
        trees: &Default::default(),
    })?;
    validate_items(&dialect, &translation)?;
    Ok(Made(translation))
}

fn make_with(settings: Settings, spec: &str) -> Made {
    try_make(settings, &manifest(spec), &ConfigMaps::new()).unwrap()
}

fn make(spec: &str) -> Made {
    make_with(Settings::default(), spec)
}

impl Made {
    /// Null if there is no such item.
    fn object(&self, item: &str) -> Value {
        let template = self
            .0
            .spec
            .items
            .iter()
            .find(|each| each.name == item)
            .and_then(|item| item.template.as_ref());
        template.map_or(Value::Null, |template| template.tree().unwrap())
    }

    fn executor_template(&self) -> Value {
        serde_json::from_str(
            self.object("executor-template")["data"]["podspec-configmap-key"]
                .as_str()
                .unwrap(),
        )
        .unwrap()
    }

    fn properties(&self) -> BTreeMap<String, String> {
        let text = self.object("spark-conf")["data"]["spark.properties"]
            .as_str()
            .unwrap()
            .to_owned();
        defaults(&[("spark-defaults.conf".to_owned(), text)].into()).unwrap()
    }

    /// `K.` stands for `spark.kubernetes.`, and null for a key that is absent.
    #[track_caller]
    fn assert_properties(&self, expected: &str) {
        let properties = self.properties();
        for (key, value) in yaml::<BTreeMap<String, Value>>(expected) {
            assert_eq!(
                json!(properties.get(&key.replace("K.", "spark.kubernetes."))),
                value,
                "{key}"
            );
        }
    }
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|each| each["name"].as_str().unwrap())
        .collect()
}
