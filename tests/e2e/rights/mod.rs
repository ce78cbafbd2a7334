//! What a tenant cannot do. These tests have a cluster of their own, with only `crds/` and `crds/policy/` applied.

mod codeflare;
mod guard;
mod policy;
mod queues;
mod spark;
mod yunikorn;

use std::sync::LazyLock;

use crate::harness::*;

const ROLE: Kind = Kind::new("rbac.authorization.k8s.io/v1", "Role");
const ROLE_BINDING: Kind = Kind::new("rbac.authorization.k8s.io/v1", "RoleBinding");
const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const SUBMITTED: [Kind; 9] = [
    SPARK_CLUSTER,
    SPARK_CONNECT,
    WRAPPER,
    CODEFLARE,
    APP_WRAPPER,
    KUBEFLOW_SPARK,
    APACHE_SPARK,
    SPARK_SCHEDULE,
    YUNIKORN,
];

static GUARDED: LazyLock<Lab> =
    LazyLock::new(|| Lab::guarded(Cluster::start(Nodes::Simulated, &[]), &[]));

/// A scenario with one roomy node, once the API server has taken up the policies.
fn scenario() -> Scenario {
    let t = crate::roomy(GUARDED.shared());
    static IN_FORCE: std::sync::Once = std::sync::Once::new();
    IN_FORCE.call_once(|| until_in_force(&t));
    t
}

fn until_in_force(t: &Scenario) {
    let tenant = Tenant::bare(t);
    let (native, mcad) = (
        wrapper("w", [config_map("a")]),
        app_wrapper("w", [untracked(config_map("a"))]),
    );
    let flare = codeflare("w", [config_map("a")]);
    for manifest in [
        native,
        mcad,
        flare,
        kubeflow_spark("w"),
        apache_spark("w"),
        schedule("w"),
        object(YUNIKORN, "w"),
    ] {
        t.lab.wait("the policy", || {
            tenant
                .check(&manifest)
                .err()
                .map(drop)
                .ok_or(format!("{manifest} passes"))
        });
    }
}

fn apache_spark(name: &str) -> Value {
    let spec = "{runtimeVersions: {sparkVersion: 4.0.1}, mainClass: Pi, jars: 'local:///pi.jar', \
                sparkConf: {spark.kubernetes.container.image: spark}}";
    object(APACHE_SPARK, name).with("spec", spec)
}

fn schedule(name: &str) -> Value {
    let spec = json!({"schedule": "@yearly", "template": kubeflow_spark(name)["spec"]});
    object(SPARK_SCHEDULE, name).set("spec", spec)
}

/// A user whose rights are all in one scenario's namespace.
struct Tenant<'a> {
    t: &'a Scenario,
    name: String,
    api: Api,
}

impl<'a> Tenant<'a> {
    /// One that may submit, edit and delete work of every API, and nothing else.
    fn bare(t: &'a Scenario) -> Self {
        let name = format!("tenant-{}-{}", t.namespace, t.list(ROLE).len());
        let (cluster, path) = (&t.lab.cluster, t.lab.cluster.state.join(&name));
        let administrator = yaml(&std::fs::read_to_string(&cluster.kubeconfig).unwrap());
        std::fs::write(
            &path,
            administrator
                .set("users.0.user.as", name.as_str())
                .to_string(),
        )
        .unwrap();
        let tenant = Self {
            t,
            name,
            api: Api::connect(&path),
        };
        let resource = |kind: Kind| {
            format!(
                "{}.{}",
                kind.plural(),
                kind.api_version.split('/').next().unwrap()
            )
        };
        tenant.may(
            "get create update patch delete",
            &SUBMITTED.map(resource).join(" "),
        );
        tenant
    }

    /// One that also has the role `edit`.
    fn editor(t: &'a Scenario) -> Self {
        let tenant = Self::bare(t);
        tenant.bind(
            "ClusterRole",
            "edit",
            json!({"verb": "create", "resource": "pods"}),
        );
        tenant
    }

    /// Takes words between spaces, such as `create` and `pods jobs.batch`.
    fn may(&self, verbs: &str, resources: &str) {
        let (name, verbs) = (
            format!("role-{}", self.t.list(ROLE).len()),
            Vec::from_iter(verbs.split(' ')),
        );
        let resources: Vec<_> = resources
            .split(' ')
            .map(|each| each.split_once('.').unwrap_or((each, "")))
            .collect();
        let rules = resources
            .iter()
            .map(|(own, group)| json!({"verbs": verbs, "resources": [own], "apiGroups": [group]}));
        self.t
            .create(object(ROLE, &name).set("rules", Value::from_iter(rules)));
        self.bind(
            "Role",
            &name,
            json!({"verb": verbs[0], "resource": resources[0].0, "group": resources[0].1}),
        );
    }

    /// Waits until the tenant has one of the role's rights.
    fn bind(&self, kind: &str, role: &str, right: Value) {
        let binding = json!({"roleRef": {"kind": kind, "name": role}, "subjects": [{"kind": "User", "name": self.name}]});
        self.t
            .create(object(ROLE_BINDING, &format!("{}-{role}", self.name)).set("", binding));
        let review = json!({"spec": {"resourceAttributes": right.set("namespace", self.t.namespace.as_str())}});
        self.t.lab.wait("the right", || {
            let answer = self.api.must("POST", REVIEWS, &review);
            if answer["status"]["allowed"] == true {
                Ok(())
            } else {
                Err(answer.to_string())
            }
        });
    }

    fn post(&self, object: &Value, query: &str) -> Result<Value, Refusal> {
        let path = Kind::of(object).path(&self.t.namespace);
        self.api.call(
            "POST",
            &format!("{path}?fieldValidation=Strict{query}"),
            object,
        )
    }

    /// A create that goes through admission, and stores nothing.
    fn check(&self, object: &Value) -> Result<Value, Refusal> {
        self.post(object, "&dryRun=All")
    }

    #[track_caller]
    fn create(&self, object: Value) -> Value {
        self.post(&object, "").unwrap()
    }

    #[track_caller]
    fn submit(&self, wrapper: Value) -> Submitted<'a> {
        self.t.follow(self.create(wrapper))
    }

    #[track_caller]
    fn is_refused(&self, object: &Value, words: &[&str]) {
        assert_forbidden(self.post(object, ""), words);
    }

    fn patch(&self, kind: Kind, name: &str, patch: Value) -> Result<Value, Refusal> {
        self.api.call("PATCH", &self.t.path(kind, name), &patch)
    }
}

#[track_caller]
fn assert_forbidden(answer: Result<Value, Refusal>, words: &[&str]) {
    let refusal = answer.unwrap_err();
    assert_eq!(refusal.code, 403, "{refusal:?}");
    assert_mentions(refusal.message, words);
}
