//! One test's part of the cluster: a namespace, a queue, and the nodes that the queue's pods are confined to.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::thread;

use jiff::{SignedDuration, Timestamp};

use super::api::Api;
use super::lab::Turn;
use super::{ordering, *};

const POOL: &str = "lab.muster.dev/pool";

pub struct Scenario {
    pub lab: &'static Lab,
    /// Also a prefix that keeps the names of cluster-scoped objects apart.
    pub namespace: String,
    pub queue: String,
    pool: String,
    turn: Rc<Turn>,
    /// The paths of the nodes, queues and ResourceSlices that it and its neighbours have created.
    cluster_objects: Rc<RefCell<Vec<String>>>,
    controller_changed: Cell<bool>,
}

impl Scenario {
    pub(super) fn new(lab: &'static Lab, turn: Turn) -> Self {
        Self::in_pool(
            lab,
            Rc::new(turn),
            Rc::default(),
            lab.unique_name(),
            lab.unique_name(),
        )
        .set_up()
    }

    pub(super) fn named(lab: &'static Lab, turn: Turn, name: &str) -> Self {
        let this = Self::in_pool(lab, Rc::new(turn), Rc::default(), name.into(), name.into());
        if this.find(NAMESPACE, name).is_some() {
            this
        } else {
            this.set_up()
        }
    }

    fn in_pool(
        lab: &'static Lab,
        turn: Rc<Turn>,
        cluster_objects: Rc<RefCell<Vec<String>>>,
        pool: String,
        namespace: String,
    ) -> Self {
        let queue = format!("root.{namespace}");
        Self {
            lab,
            namespace,
            queue,
            pool,
            turn,
            cluster_objects,
            controller_changed: Cell::new(false),
        }
    }

    fn set_up(self) -> Self {
        self.create(object(NAMESPACE, &self.namespace));
        // Pods need it. The controller manager makes it too, and either may be first.
        let _ = self.api().call(
            "POST",
            &SERVICE_ACCOUNT.path(&self.namespace),
            &object(SERVICE_ACCOUNT, "default"),
        );
        self.create(object(QUEUE, &self.queue).set("spec.nodeSelector", self.node_labels()));
        self
    }

    /// Another namespace and queue, on the same nodes.
    pub fn neighbour(&self) -> Self {
        let (turn, objects) = (self.turn.clone(), self.cluster_objects.clone());
        Self::in_pool(
            self.lab,
            turn,
            objects,
            self.pool.clone(),
            self.lab.unique_name(),
        )
        .set_up()
    }

    pub fn api(&self) -> &'static Api {
        &self.lab.cluster.api
    }

    pub fn path(&self, kind: Kind, name: &str) -> String {
        format!("{}/{name}", kind.path(&self.namespace))
    }

    /// A request that the controller sees after all that the test has written or read before.
    #[track_caller]
    pub fn write(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        self.lab.before_writing(path);
        self.api().call(method, path, body)
    }

    #[track_caller]
    pub fn try_create(&self, object: &Value) -> Result<Value, Refusal> {
        let kind = Kind::of(object);
        // Strict, so that a misspelt field in a test is not dropped in silence.
        let created = self.write(
            "POST",
            &format!("{}?fieldValidation=Strict", kind.path(&self.namespace)),
            object,
        )?;
        if [NODE, QUEUE, RESOURCE_SLICE].contains(&kind) {
            self.cluster_objects
                .borrow_mut()
                .push(self.path(kind, created.name()));
        }
        Ok(created)
    }

    #[track_caller]
    pub fn create(&self, object: Value) -> Value {
        self.try_create(&object).unwrap()
    }

    /// Creates something that the controller must have acted on before the test goes on.
    #[track_caller]
    pub fn given(&self, object: Value) -> Value {
        let created = self.create(object);
        self.catch_up();
        created
    }

    #[track_caller]
    pub fn find(&self, kind: Kind, name: &str) -> Option<Value> {
        match self.api().call("GET", &self.path(kind, name), &Value::Null) {
            Err(Refusal { code: 404, .. }) => None,
            answer => Some(answer.unwrap()),
        }
    }

    #[track_caller]
    pub fn get(&self, kind: Kind, name: &str) -> Value {
        self.api().must("GET", &self.path(kind, name), &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, kind: Kind) -> Vec<Value> {
        self.api()
            .must("GET", &kind.path(&self.namespace), &Value::Null)
            .list("items")
            .to_vec()
    }

    /// A merge patch. The name may be followed by a subresource, as in `a/status`.
    #[track_caller]
    pub fn patch(&self, kind: Kind, name: &str, patch: Value) -> Value {
        self.write(
            "PATCH",
            &format!("{}?fieldValidation=Strict", self.path(kind, name)),
            &patch,
        )
        .unwrap()
    }

    /// As `kubectl delete --wait=false`.
    #[track_caller]
    pub fn delete(&self, kind: Kind, name: &str) {
        self.write(
            "DELETE",
            &self.path(kind, name),
            &json!({"propagationPolicy": "Background"}),
        )
        .unwrap();
    }

    pub fn delete_all(&self, kind: Kind) -> Result<(), Refusal> {
        self.api()
            .text(
                "DELETE",
                &kind.path(&self.namespace),
                &json!({"propagationPolicy": "Background"}),
            )
            .map(drop)
    }

    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String, String> {
        let all = [&["--namespace", &self.namespace], arguments].concat();
        self.in_order(arguments, input, || self.lab.cluster.kubectl(&all, input))
    }

    /// Runs a command whose writes, if it has any, the controller sees in order with the test's.
    pub(super) fn in_order<T>(
        &self,
        arguments: &[&str],
        input: &str,
        run: impl FnOnce() -> T,
    ) -> T {
        if ordering::only_reads(arguments) {
            return run();
        }
        self.lab.until_controller_has_seen();
        let result = run();
        ordering::note_command(arguments, input);
        result
    }

    /// Waits until the object exists and passes the test.
    #[track_caller]
    pub fn until(&self, kind: Kind, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        self.lab.wait(&format!("{} {name}", kind.name), || {
            match self.find(kind, name) {
                Some(object) if test(&object) => Ok(object),
                Some(object) => Err(format!("{:#}", object["status"])),
                None => Err("it does not exist".into()),
            }
        })
    }

    #[track_caller]
    pub fn until_exists(&self, kind: Kind, name: &str) -> Value {
        self.until(kind, name, |_| true)
    }

    #[track_caller]
    pub fn until_gone(&self, kind: Kind, name: &str) {
        let what = format!("{} {name} to go", kind.name);
        self.lab.wait(&what, || {
            self.find(kind, name)
                .map_or(Ok(()), |object| Err(object.to_string()))
        });
    }

    /// For behaviour that depends on the age of something.
    #[track_caller]
    pub fn until_seconds_after(&self, start: Timestamp, seconds: i64) {
        let end = start + SignedDuration::from_secs(seconds);
        self.lab.wait("the clock", || {
            if Timestamp::now() > end {
                Ok(())
            } else {
                Err(format!("it is before {end}"))
            }
        });
    }

    /// Waits until the controller has seen all that the test has written or read, and has then taken an unrelated
    /// wrapper through admission. It is what lets a test say that something did not happen, without sleeping.
    #[track_caller]
    pub fn catch_up(&self) {
        self.lab.until_controller_has_seen();
        let (name, collection) = (self.lab.unique_name(), WRAPPER.path("default"));
        let path = format!("{collection}/{name}");
        ordering::unobserved(|| {
            self.api()
                .must("POST", &collection, &wrapper(&name, [config_map(&name)]));
            self.lab.wait("a wrapper without pods to run", || {
                let probe = self.api().must("GET", &path, &Value::Null);
                if probe.text("status.state") == "Running" {
                    Ok(())
                } else {
                    Err(probe["status"].to_string())
                }
            });
            self.api().must("DELETE", &path, &Value::Null);
        });
    }

    /// Creates a wrapper of any dialect, in this scenario's queue unless its spec names another.
    #[track_caller]
    pub fn submit(&self, wrapper: Value) -> Submitted<'_> {
        self.follow(self.create(self.queued(wrapper)))
    }

    pub fn queued(&self, wrapper: Value) -> Value {
        wrapper.set("metadata.labels", json!({"muster.dev/queue": self.queue}))
    }

    /// For a wrapper that was created in another way.
    pub fn follow(&self, created: Value) -> Submitted<'_> {
        Submitted::new(self, created)
    }

    /// Records every change to objects of this kind from now on.
    pub fn record(&self, kind: Kind) -> Recording {
        Recording::start(self.lab, format!("{}?", kind.path(&self.namespace)), None)
    }

    /// Merges this into the queue's spec.
    #[track_caller]
    pub fn set_queue(&self, spec: &str) {
        self.patch(QUEUE, &self.queue, json!({"spec": yaml(spec)}));
        self.lab.until_controller_has_seen();
    }

    /// Creates a queue below this scenario's, and returns its full name.
    #[track_caller]
    pub fn child_queue(&self, name: &str, spec: &str) -> String {
        let queue =
            self.create(object(QUEUE, &format!("{}.{name}", self.queue)).with("spec", spec));
        self.lab.until_controller_has_seen();
        queue.name().to_owned()
    }

    #[track_caller]
    pub fn until_queue(&self, test: impl Fn(&Value) -> bool) -> Value {
        self.until(QUEUE, &self.queue, |queue| {
            queue["status"].is_object() && test(&queue["status"])
        })["status"]
            .take()
    }

    /// Waits until the queue's whole usage is this, such as `{cpu: 2, pods: 2}`.
    #[track_caller]
    pub fn until_usage(&self, usage: &str) {
        self.until_queue(|status| amounts(&status["usage"]) == amounts(&yaml(usage)));
    }

    /// Creates a ResourceQuota, and waits until it is in force.
    #[track_caller]
    pub fn quota(&self, name: &str, spec: &str) {
        self.create(object(RESOURCE_QUOTA, name).with("spec", spec));
        self.until(RESOURCE_QUOTA, name, |quota| {
            quota.at("status.used").is_object()
        });
        self.lab.until_controller_has_seen();
    }

    /// Waits until a ResourceQuota's `status.used` passes the test. Kubernetes counts from caches that can lag, and
    /// does not count again for five minutes when one catches up with a new object, unless the quota's spec changes.
    #[track_caller]
    pub fn until_counted(&self, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        let nudges = Cell::new(1000);
        self.until(RESOURCE_QUOTA, name, |quota| {
            let is_right = test(quota.at("status.used"));
            if !is_right && quota["spec"]["hard"] == quota["status"]["hard"] {
                let hard = json!({"count/endpoints": nudges.replace(nudges.get() + 1)});
                self.patch(RESOURCE_QUOTA, name, json!({"spec": {"hard": hard}}));
            }
            is_right
        })
    }

    /// The labels of this scenario's nodes, which its queue selects.
    pub fn node_labels(&self) -> Value {
        if self.lab.cluster.nodes == Nodes::Real {
            json!({})
        } else {
            json!({POOL: self.pool})
        }
    }

    /// Adds a simulated node of a size such as `cpu: 4`, and returns its name.
    #[track_caller]
    pub fn node(&self, size: &str) -> String {
        self.node_with_taints(size, Value::Null)
    }

    /// As `node`. It takes no pod that lacks a toleration, not even at first.
    #[track_caller]
    pub(super) fn node_with_taints(&self, size: &str, taints: Value) -> String {
        let name = format!("hollow-{}", self.lab.unique_name());
        self.create(ready_node(&name, size).set("metadata.labels", self.node_labels()));
        // Admission gives every new node the not-ready taint.
        self.patch(NODE, &name, json!({"spec": {"taints": taints}}));
        name
    }

    #[track_caller]
    pub fn set_node(&self, name: &str, spec: &str) {
        self.patch(NODE, name, json!({"spec": yaml(spec)}));
        self.lab.until_controller_has_seen();
    }

    /// `kill -9`. The usual controller is back when the scenario ends.
    pub fn kill_controller(&self) {
        assert!(
            matches!(*self.turn, Turn::Exclusive(_)),
            "other tests are using the controller"
        );
        self.controller_changed.set(true);
        self.lab.kill_controller();
    }

    /// Kills the controller if it runs, and starts one with these flags after the usual ones.
    pub fn restart_controller(&self, flags: &[&str]) {
        self.kill_controller();
        self.lab.restart_controller(flags);
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if thread::panicking() && Rc::strong_count(&self.turn) == 1 {
            let objects = self
                .kubectl(&["get", "muster,all", "--output=wide"], "")
                .unwrap_or_else(|error| error);
            let own = objects
                .lines()
                .filter(|line| !line.starts_with("queue") || line.contains(&self.queue));
            eprintln!(
                "--- namespace {}\n{}",
                self.namespace,
                own.collect::<Vec<_>>().join("\n")
            );
            eprintln!(
                "--- the controller's log\n{}",
                self.lab.log_tail(&self.namespace)
            );
            eprintln!("--- in short\n{}", super::lab::LAST_PANIC.take());
        }
        // Deleting the namespace would cost far more, and only wrappers keep the controller busy.
        for kind in [
            WRAPPER,
            CODEFLARE,
            APP_WRAPPER,
            V1BETA1,
            SPARK_SCHEDULE,
            KUBEFLOW_SPARK,
            APACHE_SPARK,
            SPARK_CONNECT,
            SPARK_CLUSTER,
            YUNIKORN,
        ] {
            if ordering::may_have_created(kind) {
                let _ = self.delete_all(kind);
            }
        }
        // Every later list of nodes or queues, and every start of a controller, would be slower for them.
        if matches!(*self.turn, Turn::Shared(..)) && Rc::strong_count(&self.turn) == 1 {
            // A wrapper that the controller still knows would lose its queue's nodeSelector, and take another test's node.
            if !thread::panicking() {
                self.lab.until_controller_has_seen();
            }
            self.cluster_objects
                .take()
                .iter()
                .for_each(|path| drop(self.api().text("DELETE", path, &Value::Null)));
        }
        // They would limit the AppWrappers of every later test.
        if matches!(*self.turn, Turn::Exclusive(_)) {
            QUOTA_SUBTREES
                .into_iter()
                .for_each(|kind| drop(self.delete_all(kind)));
        }
        if self.controller_changed.get() {
            self.lab.restart_controller(&[]);
        }
    }
}
