//! Real PyTorch, Ray and Spark on the real node, under real operators and schedulers.

use std::process::Child;
use std::sync::LazyLock;

use crate::harness::*;
use crate::life::{assert_books, until_nothing_is_left};
use crate::running::{Beside, run_beside};
use crate::workloads::role;

static LAB: LazyLock<Beside> = LazyLock::new(|| Beside::on(Cluster::empty(Nodes::Real), &[]));

/// The neighbour stops when the result is dropped.
fn with(neighbour: &str) -> (Scenario, Child) {
    let t = LAB.lab.exclusive();
    let running = run_beside(&LAB.lab.cluster, "neighbour", &[neighbour]);
    (t, running)
}

#[track_caller]
fn until_logged(t: &Scenario, pod: &str, words: &str) {
    t.lab.wait(&format!("{words:?} in the log of {pod}"), || {
        let log = t.kubectl(&["logs", pod], "")?;
        log.contains(words).then_some(()).ok_or(log)
    });
}

#[test]
#[ignore = "needs MUSTER_TRAINING_OPERATOR"]
fn training_operator_runs_pytorch_whose_two_workers_and_master_train_one_model() {
    let (t, _operator) = with("training-operator");
    let program = "import torch, torch.distributed as group
group.init_process_group('gloo')
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
steps = torch.optim.SGD(model.parameters(), lr=0.2)
for _ in range(50):
    steps.zero_grad()
    ((model(torch.ones(1)) - group.get_rank()) ** 2).sum().backward()
    steps.step()
print(f'weight {model.module.weight.item():.2f} from {group.get_world_size()} ranks')
group.barrier()
group.destroy_process_group()";
    let main = json!({"name": "pytorch", "image": "lab.local/pytorch:1", "command": ["python", "-c", program]});
    let template = endless("300m")
        .set(MAIN, main)
        .set("spec.containers.0.resources.requests.memory", "512Mi");
    let roles = json!({"Master": role(1, template.clone()), "Worker": role(2, template)});
    let job = object(Kind::new("kubeflow.org/v1", "PyTorchJob"), "work")
        .set("spec.pytorchReplicaSpecs", roles);
    let pods = t.record(POD);
    let w = t.submit(wrapper("work", [job]));
    w.runs_attempt(1);
    // Each rank pulls the weight towards its own number, so only their shared gradients make it 1.
    until_logged(&t, "work-master-0", "weight 1.00 from 3 ranks");
    assert_books(&w.reaches("Completed"), &pods.created());
    w.delete();
    until_nothing_is_left(&t);
}

#[test]
#[ignore = "needs MUSTER_KUBERAY"]
fn kuberay_runs_a_ray_job_on_its_worker_as_an_item_and_by_label() {
    let (t, _operator) = with("kuberay");
    let main = yaml(
        "{name: ray, image: 'lab.local/ray:1', resources: {requests: {cpu: 300m, memory: 2Gi}}}",
    );
    let template = json!({"spec": {"terminationGracePeriodSeconds": 1, "containers": [main]}});
    let start = |cpus: &str| json!({"num-cpus": cpus, "object-store-memory": "100000000", "disable-usage-stats": "true"});
    let cluster = json!({
        "rayVersion": "2.54.0",
        "headGroupSpec": {"rayStartParams": start("0"), "template": template},
        "workerGroupSpecs": [{"groupName": "small", "replicas": 1, "rayStartParams": start("1"), "template": template}],
    });
    let program = "import ray, socket; print(6 * 7, ray.get(ray.remote(lambda: socket.gethostname()).remote()))";
    let spec = json!({"entrypoint": format!("python -c '{program}'"), "shutdownAfterJobFinishes": true, "rayClusterSpec": cluster});
    let job = object(Kind::new("ray.io/v1", "RayJob"), "work").set("spec", spec);
    let run = |w: &Submitted| {
        t.until_pods(2, is_running);
        let record = w.runs_attempt(1);
        let pods = t.until_pods(3, |_| true);
        assert_books(&record, &pods);
        let named = |label, value| {
            pods.iter()
                .find(|pod| pod.label(label) == value)
                .unwrap()
                .name()
        };
        let answer = format!("42 {}", named("ray.io/node-type", "worker"));
        until_logged(&t, named("job-name", "work"), &answer);
        w.reaches("Completed");
        t.until_usage("{}");
    };
    let w = t.submit(wrapper("work", [job.clone()]));
    run(&w);
    w.delete();
    until_nothing_is_left(&t);
    let plain = t.queue_plain(suspended(job));
    run(&plain.wrapper());
    drop(plain);
    until_nothing_is_left(&t);
}

/// Spark starts with one executor, and asks for a second for its waiting tasks.
fn real_spark_grows_under(neighbour: &str, backend: &str) {
    let (t, _scheduler) = with(neighbour);
    t.set_queue(&format!("backend: {{name: {backend}}}"));
    t.kubectl(
        &["apply", "-f", "-"],
        include_str!("../../samples/spark/00-account.yaml"),
    )
    .unwrap();
    let spec = "{image: 'lab.local/spark:4.0.1', mainClass: org.apache.spark.examples.SparkPi, arguments: ['20', '1'],
        mainApplicationFile: 'local:///opt/spark/examples/jars/spark-examples.jar',
        dynamicAllocation: {enabled: true, minExecutors: 1, maxExecutors: 2},
        driver: {coreRequest: 300m, memory: 512m, serviceAccount: spark}, executor: {coreRequest: 300m, memory: 512m}}";
    let app = t.submit(kubeflow_spark("pi").with("spec", spec));
    app.runs_attempt(1);
    let executors = t.until_pods(2, |pod| {
        pod.label("spark-role") == "executor" && is_running(pod)
    });
    assert!(
        executors
            .iter()
            .all(|pod| pod["spec"]["schedulerName"] != "default-scheduler")
    );
    until_logged(&t, "pi-driver", "Pi is roughly 3.1");
    app.until(|record| record["state"] == "Completed");
    t.until_pods(0, is_live);
    t.until_usage("{}");
}

#[test]
#[ignore = "needs MUSTER_VOLCANO"]
fn volcano_runs_spark_with_dynamic_allocation() {
    real_spark_grows_under("volcano", "Volcano");
}

#[test]
#[ignore = "needs MUSTER_YUNIKORN"]
fn yunikorn_runs_spark_with_dynamic_allocation() {
    real_spark_grows_under("yunikorn", "YuniKorn");
}

#[test]
#[ignore = "needs MUSTER_COSCHEDULING"]
fn coscheduling_runs_spark_with_dynamic_allocation() {
    real_spark_grows_under("coscheduling", "Coscheduling");
}
