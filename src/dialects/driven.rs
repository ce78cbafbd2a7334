//! Bare pods that belong together because one of them, or a program outside the cluster, creates the others.
//!
//! The engine queues such pods as one gang of plain work. This module tells it which pods they are, and what a driver
//! is going to create. It knows the drivers and executors of `spark-submit`.

use muster_api::{Labelled, Labels, Reason, Why, labels};
use muster_workload::plain::ExpectedPods;
use serde_json::Value;

use crate::spark::{self, ROLE_LABEL, submitted};
use crate::translator::ConfigMaps;

/// The label whose value names such a gang.
pub const GANG_LABEL: &str = spark::APP_ID_LABEL;
/// What to tell a user whose driver would create any number of pods that nothing holds back.
pub const UNHELD: &str = "it uses dynamic allocation, and its executors would start without waiting for room; submit \
    it again with --conf spark.kubernetes.executor.label.muster.dev/queue=QUEUE";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member<'a> {
    pub gang: &'a str,
    pub is_driver: bool,
}

/// What a pod is in such a gang, by its labels.
pub fn member(labels: &impl Labelled) -> Option<Member<'_>> {
    let is_driver = match labels.label(ROLE_LABEL)? {
        "driver" => true,
        "executor" => false,
        _ => return None,
    };
    let gang = labels.label(GANG_LABEL).filter(|name| !name.is_empty())?;
    Some(Member { gang, is_driver })
}

/// The ConfigMaps that say what a driver will create. They may be created after the driver.
pub fn config_map_names(driver: &Value) -> Vec<&str> {
    let names = [submitted::conf_map(driver), submitted::template_map(driver)];
    names.into_iter().flatten().collect()
}

/// What is known of a driver before it starts.
#[derive(Debug, Default)]
pub struct Plan {
    /// `None` if it creates no pods, or does not say.
    pub pods: Option<ExpectedPods>,
    /// For its Wrapper.
    pub annotations: Labels,
}

/// Reads drivers under the controller's flags.
#[derive(Clone, Default)]
pub struct Drivers(pub spark::Settings);

impl Drivers {
    /// Fails with what the driver has to wait for.
    pub fn plan(&self, driver: &Value, config_maps: &ConfigMaps) -> Result<Plan, Why> {
        let found = |name: &str| {
            config_maps.get(name).ok_or_else(|| {
                let message = format!("the ConfigMap {name} does not exist, which spark-submit creates just after the driver");
                Why::new(Reason::InputMissing, message)
            })
        };
        let Some(conf_files) = submitted::conf_map(driver).map(found).transpose()? else {
            return Ok(Plan::default());
        };
        let template_files = submitted::template_map(driver).map(found).transpose()?;
        let submitted = submitted::read(driver, conf_files, template_files)
            .map_err(|problem| Why::new(Reason::InvalidSpec, problem.to_string()))?;
        let gates = submitted.template["spec"]["schedulingGates"].as_array();
        let pods = submitted.executors.map(|executors| ExpectedPods {
            minimum: executors.scale.minimum,
            may_grow: executors.scale.is_dynamic,
            is_gated: gates.is_some_and(|all| all.iter().any(|gate| gate["name"] == labels::GATE)),
            template: executors.shape,
        });
        let id = driver["metadata"]["labels"][GANG_LABEL].as_str();
        let logs_events = submitted.logs_events.to_string();
        let page = id.and_then(|id| self.0.history_page(id, Some(&logs_events)));
        let annotations = Labels::from_iter(page.map(|page| (labels::HISTORY_URL.into(), page)));
        Ok(Plan { pods, annotations })
    }
}

#[cfg(test)]
mod tests {
    use muster_api::testing::yaml;
    use proptest::prelude::*;

    use super::*;

    fn plan(properties: &str, template: &str) -> Result<Plan, Why> {
        let volumes = "[{name: spark-conf-volume-driver, configMap: {name: conf}}, \
                       {name: pod-template-volume, configMap: {name: template}}]";
        let labels = "{spark-app-selector: spark-1, spark-version: 4.0.1}";
        let driver = yaml(&format!(
            "{{metadata: {{labels: {labels}}}, spec: {{volumes: {volumes}}}}}"
        ));
        let properties = format!("spark.kubernetes.container.image=spark\\:4\n{properties}");
        let maps = [
            ("conf", "spark.properties", properties.as_str()),
            ("template", "podspec-configmap-key", template),
        ];
        let maps = maps.map(|(name, key, text)| (name.into(), [(key.into(), text.into())].into()));
        Drivers::default().plan(&driver, &maps.into())
    }

    #[test]
    fn the_executors_follow_from_the_properties_and_the_template() {
        let python = "spark.kubernetes.resource.type=python\r\nspark.executor.memory=2g\r\nspark.executor.instances=3";
        let template = "---\r\nspec:\r\n  nodeSelector: {pool: a}\r\n  schedulingGates: [{name: muster.dev/admission}]\r\n";
        let pods = plan(python, template).unwrap().pods.unwrap();
        assert_eq!(
            (pods.minimum, pods.may_grow, pods.is_gated),
            (3, false, true)
        );
        let spec = &pods.template["spec"];
        assert_eq!(spec["nodeSelector"]["pool"], "a");
        assert_eq!(
            spec["containers"][0]["resources"]["requests"],
            yaml::<Value>("{cpu: '1', memory: 2867Mi}")
        );

        let dynamic =
            "spark.dynamicAllocation.enabled=true\nspark.dynamicAllocation.minExecutors=2";
        let pods = plan(dynamic, "").unwrap().pods.unwrap();
        assert_eq!(
            (pods.minimum, pods.may_grow, pods.is_gated),
            (2, true, false)
        );
        assert!(
            plan("spark.kubernetes.driver.master=local[2]", "")
                .unwrap()
                .pods
                .is_none()
        );
    }

    #[test]
    fn what_cannot_be_read_is_named_and_not_quoted() {
        let deep = "[".repeat(5000);
        for (properties, template, start) in [
            (
                "spark.executor.memory=secret",
                "",
                "spark.executor.memory: it must be",
            ),
            (
                "a=\\usecret",
                "",
                "the Spark settings: its ConfigMap has no valid",
            ),
            (
                "",
                "spec: {a: secret",
                "the executors' pod template: it cannot be read",
            ),
            ("", &deep, "the executors' pod template: it cannot be read"),
        ] {
            let why = plan(properties, template).unwrap_err();
            assert_eq!(why.reason, Reason::InvalidSpec);
            assert!(
                why.message.starts_with(start) && !why.message.contains("secret"),
                "{why:?}"
            );
        }
    }

    proptest! {
        #![proptest_config(muster_api::testing::seeded(256))]

        #[test]
        fn any_template_gives_a_minimum_of_two_or_a_reason(
            template in r"(spec|metadata|containers|labels|volumes|: |- |\[|\]|\{|\}|, |\n|  |1|&a |\*a){0,14}"
        ) {
            match plan("", &template) {
                Ok(plan) => prop_assert_eq!(plan.pods.map(|pods| pods.minimum), Some(2)),
                Err(why) => prop_assert!(why.message.contains("pod template"), "{:?}", why),
            }
        }
    }
}
