//! What users submit, in every dialect. All pods of one work are of one size, so that the checks can tell exactly what fits.

use muster_api::crd::Names;
use muster_api::labels;
use serde_json::{Value, json};
use strum::VariantArray;

use super::hardware::Needs;
use super::object::Id;
use super::plain::Plain;
use super::size::Size;
use super::webhooks::{MESHED, SIDECAR, Veto};

/// The image of a pod that runs until it is stopped.
pub const ENDLESS: &str = "endless";
/// A PriorityClass whose `preemptionPolicy` is Never.
pub const POLITE: &str = "polite";
pub const LONG_GRACE_SECONDS: i64 = 7 * 24 * 3600;

/// The items of a Wrapper.
#[derive(Clone, Copy, Debug, PartialEq, VariantArray)]
pub enum Form {
    Job,
    Pod,
    Pipeline,
    SelfDeleting,
    Elastic,
    Nested,
    Endless,
    Replicas,
}

/// What only some work has.
#[derive(Clone, Debug, Default)]
pub struct Traits {
    /// Of each pod.
    pub gpu: u32,
    /// The kind of node that its pods select.
    pub model: Option<&'static str>,
    pub never_preempts: bool,
    /// Its pods have a grace period of a week, and use all of it.
    pub has_long_grace: bool,
    pub veto: Option<Veto>,
    /// Set if the user submits no wrapper.
    pub plain: Option<Plain>,
    /// The pod template of plain work names the queue too.
    pub labels_its_pods: bool,
    pub needs: Needs,
}

#[derive(Clone)]
pub struct Work {
    pub names: &'static Names,
    pub id: Id,
    /// Only a Wrapper has one.
    pub form: Option<Form>,
    pub queue: &'static str,
    pub priority: u32,
    pub suspend: bool,
    /// Of its largest Job, or of Spark's executors.
    pub pods: u32,
    pub cpu: u32,
    pub retries: bool,
    /// It is deleted soon after its end.
    pub is_fleeting: bool,
    /// Spark asks for more executors than the gang has, and a plain Job for more completions.
    pub is_greedy: bool,
    /// How often its pods have been edited.
    pub revision: u32,
    pub traits: Traits,
}

pub fn pod_spec(image: &str, cpu: u32) -> Value {
    let container = json!({"name": "main", "image": image, "resources": {"requests": {"cpu": cpu.to_string()}}});
    json!({"restartPolicy": "Never", "containers": [container]})
}

pub fn is_server(names: &Names) -> bool {
    matches!(names.kind, "SparkConnect" | "SparkCluster")
}

impl Work {
    pub fn is_room(&self) -> bool {
        self.names.group == "yunikorn.apache.org"
    }

    pub fn is_spark(&self) -> bool {
        self.names.kind.starts_with("Spark") || self.form == Some(Form::Nested)
    }

    pub fn is_endless(&self) -> bool {
        matches!(self.form, Some(Form::Endless | Form::Replicas)) || is_server(self.names)
    }

    /// What the template of each of its pods asks for.
    pub fn size(&self) -> Size {
        Size {
            devices: self.traits.needs.claim.map_or(0, |(count, _)| count),
            ..Size::new(self.cpu, self.traits.gpu)
        }
    }

    pub fn real_size(&self) -> Size {
        if self.id.namespace == MESHED {
            self.size() + SIDECAR
        } else {
            self.size()
        }
    }

    /// How many pods it needs at once.
    pub fn gang(&self) -> u32 {
        match self.form {
            Some(Form::Pod) => 1,
            Some(Form::SelfDeleting | Form::Nested) => self.pods + 1,
            None if self.is_spark() => self.pods + 1,
            _ => self.pods,
        }
    }

    pub fn pod_template(&self) -> Value {
        let image = if self.is_endless() {
            ENDLESS.into()
        } else {
            format!("work:{}", self.revision)
        };
        let (mut spec, traits) = (pod_spec(&image, self.cpu), &self.traits);
        spec["containers"][0]["resources"]["requests"] = self.size().list();
        let optional = json!({
            "nodeSelector": traits.model.map(|model| json!({"model": model})),
            "priorityClassName": traits.never_preempts.then_some(POLITE),
            "terminationGracePeriodSeconds": traits.has_long_grace.then_some(LONG_GRACE_SECONDS),
        });
        json_patch::merge(&mut spec, &optional);
        let mut template = json!({"spec": spec});
        json_patch::merge(&mut template, &traits.needs.of_pod());
        template
    }

    pub fn pod(&self) -> Value {
        let mut pod = self.pod_template();
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        pod
    }

    pub fn replica_set(&self) -> Value {
        let labels = json!({"app": self.id.name});
        let mut template = self.pod_template();
        template["metadata"]["labels"]["app"] = json!(self.id.name);
        template["spec"]["restartPolicy"] = "Always".into();
        let spec = json!({"replicas": self.pods, "selector": {"matchLabels": labels}, "template": template});
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": spec})
    }

    pub fn job(&self, name: &str, pods: u32) -> Value {
        let template = self.pod_template();
        let mut spec = json!({"parallelism": pods, "completions": pods, "backoffLimit": 1, "template": template});
        if self
            .traits
            .needs
            .closeness
            .is_some_and(|it| it.slice.is_some())
        {
            spec["completionMode"] = "Indexed".into();
        }
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": format!("{}-{name}", self.id.name)}, "spec": spec})
    }

    fn service(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": self.id.name}, "spec": {"clusterIP": "None"}})
    }

    fn items(&self) -> Value {
        let pod = self.pod();
        let mut job = self.job("job", self.pods);
        match self.form.unwrap() {
            Form::Job => {
                json!([{"name": "service", "template": self.service()}, {"name": "job", "template": job}])
            }
            Form::Endless => json!([{"name": "job", "template": job}]),
            Form::Replicas => json!([{"name": "set", "template": self.replica_set()}]),
            Form::Pod => json!([{"name": "pod", "template": pod}]),
            Form::Pipeline => {
                json!([{"name": "pod", "template": pod}, {"name": "job", "after": ["pod"], "template": job}])
            }
            Form::SelfDeleting => {
                job["spec"]["ttlSecondsAfterFinished"] = 0.into();
                json!([{"name": "job", "template": job}, {"name": "other", "template": self.job("other", 1)}])
            }
            Form::Elastic => {
                job["spec"]["completions"] = (self.pods + 3).into();
                let group = json!({"name": "main", "path": "spec.template", "minMember": self.pods, "maxMember": self.pods + 2});
                json!([{"name": "job", "template": job, "taskGroups": [group]}])
            }
            Form::Nested => {
                let inner = json!({"apiVersion": "sparkoperator.k8s.io/v1beta2", "kind": "SparkApplication", "spec": self.kubeflow()});
                json!([{"name": "spark", "template": inner}])
            }
        }
    }

    /// A Wrapper with one task group asks for its topology there, and any other for the whole wrapper.
    fn add_needs(&self, spec: &mut Value) {
        let needs = &self.traits.needs;
        if !needs.flavors.is_empty() {
            spec["flavors"] = json!(needs.flavors);
        }
        let Some(closeness) = needs.closeness else {
            return;
        };
        if matches!(
            self.form,
            Some(Form::Pod | Form::Pipeline | Form::SelfDeleting)
        ) {
            return spec["topology"] = closeness.topology();
        }
        let item = spec["items"].as_array_mut().unwrap().last_mut().unwrap();
        if item["taskGroups"].is_null() {
            item["taskGroups"] =
                json!([{"name": "main", "path": "spec.template", "minMember": self.pods}]);
        }
        item["taskGroups"][0]["topology"] = closeness.topology();
    }

    fn spark_image(&self) -> String {
        format!(
            "spark{}:{}",
            self.revision,
            self.pods + u32::from(self.is_greedy)
        )
    }

    fn kubeflow(&self) -> Value {
        json!({
            "type": "Python",
            "sparkVersion": "4.0.1",
            "image": self.spark_image(),
            "mainApplicationFile": "local:///pi.py",
            "driver": {"cores": self.cpu},
            "executor": {"cores": self.cpu, "instances": self.pods},
            "dynamicAllocation": {"enabled": self.is_greedy, "minExecutors": self.pods, "maxExecutors": self.pods + 1},
            "restartPolicy": {"type": if self.retries { "OnFailure" } else { "Never" }, "onFailureRetries": 2},
        })
    }

    fn connect_server(&self) -> Value {
        let own = self.kubeflow();
        let [version, image, server, executor, dynamic] = [
            "sparkVersion",
            "image",
            "driver",
            "executor",
            "dynamicAllocation",
        ]
        .map(|key| &own[key]);
        json!({"sparkVersion": version, "image": image, "server": server, "executor": executor, "dynamicAllocation": dynamic})
    }

    fn standalone_cluster(&self) -> Value {
        let of_role = |role: &str| {
            let mut spec = pod_spec(ENDLESS, self.cpu);
            (spec["containers"][0]["name"], spec["restartPolicy"]) = (role.into(), "Always".into());
            spec["terminationGracePeriodSeconds"] = 30.into();
            json!({"statefulSetSpec": {"template": {"spec": spec}}})
        };
        let most = self.pods + u32::from(self.is_greedy);
        json!({
            "runtimeVersions": {"sparkVersion": "4.0.1"},
            "sparkConf": {"spark.master.ui.title": self.revision.to_string()},
            "clusterTolerations": {"instanceConfig": {"initWorkers": most, "minWorkers": self.pods, "maxWorkers": most}},
            "masterSpec": of_role("master"),
            "workerSpec": of_role("worker"),
        })
    }

    fn spec(&self) -> Value {
        let (policy, ttl) = (
            if self.retries { "OnFailure" } else { "Never" },
            self.is_fleeting.then_some(5),
        );
        match (self.names.group, self.names.version) {
            ("muster.dev", _) => json!({
                "items": self.items(),
                "priorityClassName": self.traits.never_preempts.then_some(POLITE),
                "restart": {"policy": policy, "limit": 2, "backoff": {"initial": "1s"}},
                "retain": {"policy": if self.is_greedy { "Never" } else { "Always" }},
                "ttlSecondsAfterFinished": ttl,
                "suspend": self.suspend,
            }),
            ("mcad.ibm.com", _) | ("workload.codeflare.dev", "v1beta1") => {
                let job = json!({"completionstatus": "Complete", "generictemplate": self.job("job", self.pods)});
                json!({"resources": {"GenericItems": [job, {"generictemplate": self.service()}]}})
            }
            ("workload.codeflare.dev", "v1beta2") => json!({
                "components": [{"template": self.job("job", self.pods)}, {"template": self.service()}],
                "suspend": self.suspend,
            }),
            _ if self.names.kind == "SparkConnect" => self.connect_server(),
            _ if self.names.kind == "SparkCluster" => self.standalone_cluster(),
            ("sparkoperator.k8s.io", _) => {
                let mut spec = self.kubeflow();
                (spec["suspend"], spec["timeToLiveSeconds"]) = (self.suspend.into(), ttl.into());
                spec
            }
            ("spark.apache.org", _) => json!({
                "runtimeVersions": {"sparkVersion": "4.0.1"},
                "pyFiles": "local:///pi.py",
                "sparkConf": {
                    "spark.kubernetes.container.image": self.spark_image(),
                    "spark.driver.cores": self.cpu.to_string(),
                    "spark.executor.cores": self.cpu.to_string(),
                    "spark.executor.instances": self.pods.to_string(),
                },
                "applicationTolerations": {"restartConfig": {"restartPolicy": policy, "restartBackoffMillis": 1000}},
                "suspend": self.suspend,
            }),
            ("yunikorn.apache.org", _) => json!({
                "schedulingPolicy": {"type": "TryPreempt", "parameters": {"idleTimeout": "5"}},
                "taskGroups": [{"name": "workers", "minMember": self.pods, "minResource": {"cpu": self.cpu.to_string()}}],
            }),
            (group, version) => panic!("the dialect {group}/{version} needs a manifest here"),
        }
    }

    pub fn manifest(&self) -> Value {
        let mut labels = json!({labels::QUEUE: self.queue});
        if !self.traits.never_preempts {
            labels[labels::PRIORITY] = self.priority.to_string().into();
        }
        let metadata =
            json!({"name": self.id.name, "namespace": self.id.namespace, "labels": labels});
        // A merge drops the nulls.
        let mut object = json!({"apiVersion": self.names.api_version(), "kind": self.names.kind, "metadata": metadata});
        json_patch::merge(&mut object, &json!({"spec": self.spec()}));
        match self.form {
            Some(_) => self.add_needs(&mut object["spec"]),
            None => json_patch::merge(&mut object, &self.traits.needs.of_object()),
        }
        object
    }

    /// The user's own Job, whose pods fill a YuniKorn Application.
    pub fn companion(&self) -> Value {
        let (mut job, id) = (
            self.job("own", self.pods),
            format!("{}-{}", self.id.namespace, self.id.name),
        );
        job["metadata"]["namespace"] = json!(self.id.namespace);
        job["spec"]["template"]["metadata"] = json!({
            "labels": {"yunikorn.apache.org/app-id": id},
            "annotations": {"yunikorn.apache.org/task-group-name": "workers"},
        });
        job["spec"]["template"]["spec"]["schedulingGates"] = json!([{"name": labels::GATE}]);
        job
    }
}
