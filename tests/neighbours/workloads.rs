//! The operators of workloads. Each kind goes through its whole life as an item of a wrapper, and as plain work.

use std::sync::LazyLock;

use crate::harness::*;
use crate::life::*;
use crate::running::Beside;

/// Two tests for each function that describes some `Work`.
macro_rules! in_both_ways {
    ($needs:literal, $($work:ident),+) => {$(
        mod $work {
            use super::*;

            #[test]
            #[ignore = $needs]
            fn waits_whole_is_preempted_resumes_and_ends_as_an_item() {
                wait_be_preempted_resume_and_end(&LAB.lab, $work(), Way::Wrapped);
            }

            #[test]
            #[ignore = $needs]
            fn waits_whole_is_preempted_resumes_and_ends_by_label() {
                wait_be_preempted_resume_and_end(&LAB.lab, $work(), Way::Labelled);
            }
        }
    )+};
}

fn template(container: &str, cpu: &str) -> Value {
    let main = json!({"name": container, "resources": {"requests": {"memory": "1Gi"}}});
    endless(cpu).set(MAIN, main)
}

fn restarting(cpu: &str) -> Value {
    template("main", cpu).set("spec.restartPolicy", "Always")
}

pub fn role(replicas: u32, template: Value) -> Value {
    json!({"replicas": replicas, "restartPolicy": "Never", "template": template})
}

pub fn suspended_run(job: Value) -> Value {
    job.set("spec.runPolicy.suspend", true)
}

mod jobset {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["jobset"]));
    in_both_ways!("needs MUSTER_JOBSET", at_once, in_order, exclusive);

    fn at_once() -> Work {
        let jobs = |name: &str, replicas: u32, pods: u32, cpu: &str| {
            let spec = job(name, pods, template("main", cpu))["spec"].take();
            json!({"name": name, "replicas": replicas, "template": {"spec": spec}})
        };
        let all = [jobs("driver", 1, 1, "2"), jobs("workers", 2, 2, "1")];
        Work {
            object: object(Kind::new("jobset.x-k8s.io/v1alpha2", "JobSet"), "work")
                .set("spec.replicatedJobs", json!(all)),
            pods: 5,
            cpu: "6",
            hold: suspended,
            end: End::With("work"),
        }
    }

    /// Each of its Jobs gets a node of its own.
    fn exclusive() -> Work {
        let annotation = json!({"alpha.jobset.sigs.k8s.io/exclusive-topology": HOSTNAME});
        Work {
            object: at_once().object.set("metadata.annotations", annotation),
            ..at_once()
        }
    }

    fn in_order() -> Work {
        let after = "[{name: driver, status: Ready}]";
        Work {
            object: at_once()
                .object
                .with("spec.replicatedJobs.1.dependsOn", after),
            ..at_once()
        }
    }
}

mod lws {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["lws"]));
    in_both_ways!(
        "needs MUSTER_LWS",
        with_leaders,
        of_one_template,
        leaders_first
    );

    const WORKERS: &str = "spec.leaderWorkerTemplate.workerTemplate";
    const LEADERS: &str = "spec.leaderWorkerTemplate.leaderTemplate";

    fn of_one_template() -> Work {
        Work {
            object: object(
                Kind::new("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
                "work",
            )
            .with("spec", "{replicas: 2, leaderWorkerTemplate: {size: 3}}")
            .set(WORKERS, restarting("1")),
            pods: 6,
            cpu: "6",
            hold: |set| set.set(WORKERS, gated(json!({}))),
            end: End::Never,
        }
    }

    fn with_leaders() -> Work {
        Work {
            object: of_one_template().object.set(LEADERS, restarting("2")),
            cpu: "8",
            hold: |set| {
                set.set(WORKERS, gated(json!({})))
                    .set(LEADERS, gated(json!({})))
            },
            ..of_one_template()
        }
    }

    fn leaders_first() -> Work {
        Work {
            object: with_leaders()
                .object
                .set("spec.startupPolicy", "LeaderReady"),
            ..with_leaders()
        }
    }
}

mod kuberay {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["kuberay"]));
    in_both_ways!("needs MUSTER_KUBERAY", cluster, autoscaled_cluster, ray_job);

    fn spec() -> Value {
        let workers = "[{groupName: small, replicas: 2, minReplicas: 2, maxReplicas: 5}]";
        json!({"rayVersion": "2.54.0", "workerGroupSpecs": yaml(workers)})
            .set("headGroupSpec.template", restarting("2"))
            .set("workerGroupSpecs.0.template", restarting("1"))
    }

    fn cluster() -> Work {
        Work {
            object: object(Kind::new("ray.io/v1", "RayCluster"), "work").set("spec", spec()),
            pods: 3,
            cpu: "4",
            hold: suspended,
            end: End::Never,
        }
    }

    fn autoscaled_cluster() -> Work {
        Work {
            object: cluster().object.set("spec.enableInTreeAutoscaling", true),
            cpu: "4500m",
            ..cluster()
        }
    }

    /// KubeRay learns of a job's end from Ray itself, so `real_node` tests that.
    fn ray_job() -> Work {
        Work {
            object: object(Kind::new("ray.io/v1", "RayJob"), "work")
                .with(
                    "spec",
                    "{entrypoint: python x.py, shutdownAfterJobFinishes: true}",
                )
                .set("spec.rayClusterSpec", spec()),
            pods: 4,
            cpu: "4500m",
            ..cluster()
        }
    }
}

mod training_operator {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["training-operator"]));
    in_both_ways!(
        "needs MUSTER_TRAINING_OPERATOR",
        pytorch,
        tensorflow,
        xgboost,
        paddle,
        jax,
        mpi
    );

    /// `first` has one pod, and `Worker` has two.
    fn training(kind: &'static str, field: &str, container: &str, first: &str) -> Work {
        let roles = json!({first: role(1, template(container, "2")), "Worker": role(2, template(container, "1"))});
        Work {
            object: object(Kind::new("kubeflow.org/v1", kind), "work")
                .set("spec", json!({field: roles})),
            pods: 3,
            cpu: "4",
            hold: suspended_run,
            end: End::With("work"),
        }
    }

    fn pytorch() -> Work {
        training("PyTorchJob", "pytorchReplicaSpecs", "pytorch", "Master")
    }

    fn tensorflow() -> Work {
        Work {
            end: End::With("worker"),
            ..training("TFJob", "tfReplicaSpecs", "tensorflow", "PS")
        }
    }

    fn xgboost() -> Work {
        training("XGBoostJob", "xgbReplicaSpecs", "xgboost", "Master")
    }

    fn paddle() -> Work {
        training("PaddleJob", "paddleReplicaSpecs", "paddle", "Master")
    }

    fn jax() -> Work {
        Work {
            pods: 2,
            cpu: "2",
            ..training("JAXJob", "jaxReplicaSpecs", "jax", "Worker")
        }
    }

    fn mpi() -> Work {
        Work {
            end: End::With("launcher"),
            ..training("MPIJob", "mpiReplicaSpecs", "mpi", "Launcher")
        }
    }
}

mod trainer {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["jobset", "trainer"]));
    in_both_ways!("needs MUSTER_TRAINER and MUSTER_JOBSET", train_job);

    fn train_job() -> Work {
        let spec = "{runtimeRef: {name: torch-distributed}, trainer: {numNodes: 3, command: [tail],
            resourcesPerNode: {requests: {cpu: 2, memory: 1Gi}}}}";
        Work {
            object: object(
                Kind::new("trainer.kubeflow.org/v1alpha1", "TrainJob"),
                "work",
            )
            .with("spec", spec),
            pods: 3,
            cpu: "6",
            hold: suspended,
            end: End::With("work"),
        }
    }

    #[test]
    #[ignore = "needs MUSTER_TRAINER and MUSTER_JOBSET"]
    fn an_items_initializer_runs_first_in_the_room_that_is_booked_for_its_nodes() {
        let t = LAB.lab.shared();
        t.node("cpu: 64");
        t.set_queue("max: {cpu: 6}");
        let step = |name: &str, step: &str| {
            json!({"name": name})
                .set(
                    "template.metadata.labels",
                    json!({"trainer.kubeflow.org/trainjob-ancestor-step": step}),
                )
                .set("template.spec.template", template(name, "1"))
                .with(
                    "template.spec.template.spec.volumes",
                    "[{name: initializer, emptyDir: {}}]",
                )
                .with(
                    "template.spec.template.spec.containers.0.volumeMounts",
                    "[{name: initializer, mountPath: /data}]",
                )
        };
        let steps = [
            step("dataset-initializer", "dataset-initializer"),
            step("node", "trainer").with(
                "dependsOn",
                "[{name: dataset-initializer, status: Complete}]",
            ),
        ];
        let runtime = object(
            Kind::new("trainer.kubeflow.org/v1alpha1", "TrainingRuntime"),
            "own",
        );
        t.create(
            runtime
                .with("spec.mlPolicy", "numNodes: 1")
                .set("spec.template.spec.replicatedJobs", json!(steps)),
        );
        let own = "{runtimeRef: {name: own, kind: TrainingRuntime}, initializer: {dataset: {storageUri: 'hf://a/b'}}}";
        let w = t.submit(wrapper("work", [train_job().object.with("spec", own)]));
        t.finish("work", 1);
        t.running_pods("work", 3);
        t.until_usage("{cpu: 6, memory: 3Gi, pods: 3}");
        t.finish("work", 3);
        assert_eq!(w.reaches("Completed").number("attempt"), 1);
    }
}

mod mpi_operator {
    use super::*;

    static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::start(&["mpi-operator"]));
    in_both_ways!("needs MUSTER_MPI_OPERATOR", at_once, workers_first);

    fn at_once() -> Work {
        let roles = json!({"Launcher": role(1, template("main", "2")), "Worker": role(2, template("main", "1"))});
        Work {
            object: object(Kind::new("kubeflow.org/v2beta1", "MPIJob"), "work")
                .set("spec.mpiReplicaSpecs", roles),
            pods: 3,
            cpu: "4",
            hold: suspended_run,
            end: End::With("launcher"),
        }
    }

    fn workers_first() -> Work {
        Work {
            object: at_once()
                .object
                .set("spec.launcherCreationPolicy", "WaitForWorkersReady"),
            ..at_once()
        }
    }
}
