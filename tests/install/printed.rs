//! What each way prints, with no cluster.

use std::collections::{BTreeMap, BTreeSet};

use crate::harness::*;

type Objects = BTreeMap<String, Value>;

/// Takes out what may differ: the installer's own marks, and the order and grouping of flags and rules.
fn plain(mut object: Value) -> Value {
    let metadata = object["metadata"].as_object_mut().unwrap();
    metadata.remove("annotations");
    metadata
        .entry("labels")
        .or_insert(json!({}))
        .as_object_mut()
        .unwrap()
        .remove("app.kubernetes.io/managed-by");
    if let Some(Value::Array(flags)) = object.pointer_mut("/spec/template/spec/containers/0/args") {
        flags[1..].sort_by_key(Value::to_string);
    }
    if object["rules"].is_array() {
        let mut rights = BTreeSet::new();
        for rule in object.list("rules") {
            for (resource, verb) in rule
                .list("resources")
                .iter()
                .flat_map(|r| rule.list("verbs").iter().map(move |v| (r, v)))
            {
                rights.insert(format!(
                    "{verb} {resource} {} {}",
                    rule["apiGroups"], rule["resourceNames"]
                ));
            }
        }
        object["rules"] = json!(rights);
    }
    object
}

fn objects(printed: &str) -> Objects {
    let documents = printed
        .split("\n---\n")
        .filter(|text| text.contains("kind"))
        .map(yaml);
    let title = |one: &Value| {
        format!(
            "{} {}/{}",
            one.text("kind"),
            one.text("metadata.namespace"),
            one.name()
        )
    };
    documents.map(|object| (title(&object), object)).collect()
}

fn chart(values: &str) -> Result<Objects, String> {
    chart_for(values, None)
}

/// For a cluster that serves mutating admission policies in this version.
fn chart_for(values: &str, mutating: Option<&str>) -> Result<Objects, String> {
    let served = mutating.map_or("v1".into(), |version| {
        format!("admissionregistration.k8s.io/{version}/MutatingAdmissionPolicy")
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        yaml("image: {repository: own, tag: v1}")
            .set("", yaml(values))
            .to_string(),
    )
    .unwrap();
    helm(
        None,
        &[
            "template",
            "muster",
            CHART,
            "--api-versions",
            &served,
            "--values",
            file.path().to_str().unwrap(),
        ],
    )
    .map(|text| objects(&text))
}

fn flags(objects: &Objects) -> Vec<&str> {
    let flags =
        objects["Deployment muster-system/muster"].list("spec.template.spec.containers.0.args");
    flags.iter().map(|flag| flag.as_str().unwrap()).collect()
}

/// Values, and the flags that mean the same.
const SETTINGS: [(&str, &[&str]); 4] = [
    ("{}", &[]),
    (
        "{watchNamespaces: [a, '123'], spark: {namespaces: [a], serviceAccount: driver, uiService: false}, replicas: 3, \
          allowKinds: [Report.example.com, Index.example.com=indices, Policy.example.com, Box.example.com, Key.a.b, \
          ServiceAccount], policy: {sparkRightSuffices: true}, imagePullSecrets: [{name: key}], defaultQueue: false, \
          kueueLabels: true, exemptNamespaces: [z, muster-system, b]}",
        &[
            "--mutating-policy=v1beta1",
            "--kueue-labels",
            "--exempt-namespace=z,muster-system,b",
            "--watch-namespace=a,123",
            "--spark-namespace=a",
            "--spark-account=driver",
            "--no-spark-ui-service",
            "--replicas=3",
            "--allow-kind=Report.example.com,Index.example.com=indices,Policy.example.com,Box.example.com,Key.a.b",
            "--allow-kind=ServiceAccount",
            "--spark-right-suffices",
            "--image-pull-secret=key",
            "--no-default-queue",
        ],
    ),
    (
        "{dialects: {mcad: false, kubeflow-spark: false}, watchNamespaceSelector: 'team in (a, b),!test,x=1,y==2, z != 3,in,w notin (c)', \
          rbac: {tenantRoles: false, publicQueues: false}, log: {level: 'info,muster=debug', format: text}, \
          codeflareUnhealthy: [], mcadVersion: 2, crds: {codeflareApi: v1beta1}}",
        &[
            "--no-codeflare-unhealthy",
            "--mcad-version=2",
            "--codeflare-api=v1beta1",
            "--disable=mcad,kubeflow-spark",
            "--watch-namespace-selector=team in (a, b),!test,x=1,y==2, z != 3,in,w notin (c)",
            "--mutating-policy=v1",
            "--no-tenant-roles",
            "--no-public-queues",
            "--log=info,muster=debug",
            "--log-format=text",
        ],
    ),
    (
        r#"{policy: {enabled: false}, quotaPreemption: true, codeflareUnhealthy: ["a.b/gpu:a.b/health=bad:NoExecute"],
            spark: {driverPdb: true, defaultBatchScheduler: volcano,
            batchSchedulers: [volcano, kueue], conf: {spark.a: true, spark.b: 'x=$(Y), z'}, refuseDangerousConf: true,
            refuseConf: [spark.jars*], defaultTtl: 72h, historyUrl: 'https://history', metricsLabels: [team],
            ingress: {urlFormat: 'example.com/{{$appName}}', className: web, tls: [{secretName: key}],
            annotations: {note: 'a: "b", #c'}}}}"#,
        &[
            "--no-policy",
            "--quota-preemption",
            "--codeflare-unhealthy=a.b/gpu:a.b/health=bad:NoExecute",
            "--spark-driver-pdb",
            "--spark-conf=spark.a=true",
            "--spark-conf=spark.b=x=$(Y), z",
            "--spark-refuse-dangerous-conf",
            "--spark-refuse-conf=spark.jars*",
            "--spark-default-ttl=72h",
            "--spark-history-url=https://history",
            "--spark-metrics-label=team",
            "--spark-batch-scheduler=volcano,kueue",
            "--spark-default-batch-scheduler=volcano",
            "--spark-ingress-url-format=example.com/{{$appName}}",
            "--spark-ingress-class=web",
            r#"--spark-ingress-tls=[{"secretName":"key"}]"#,
            r#"--spark-ingress-annotations={"note":"a: \"b\", #c"}"#,
        ],
    ),
];

#[test]
fn the_chart_and_the_command_give_the_same_objects_and_reach_every_flag_of_the_controller() {
    let mut reached = flags(&chart("{leaderElection: false, replicas: 1}").unwrap()).join(" ");
    for (values, same) in SETTINGS {
        let mutating = same
            .iter()
            .find_map(|flag| flag.strip_prefix("--mutating-policy="));
        let of_chart = chart_for(values, mutating).unwrap();
        assert_eq!(
            of_chart.contains_key("MutatingAdmissionPolicy /muster.hold-work"),
            mutating.is_some()
        );
        assert!(flags(&of_chart).contains(&"--exempt-namespace=muster-system"));
        let mut printed = objects(
            &muster(
                None,
                &[&["install", "--print", "--image=own:v1"], same].concat(),
            )
            .unwrap(),
        );
        printed.remove("Namespace /muster-system").unwrap();
        assert_eq!(
            Vec::from_iter(of_chart.keys()),
            Vec::from_iter(printed.keys()),
            "{values}"
        );
        for (title, object) in printed {
            assert_eq!(
                plain(of_chart[&title].clone()),
                plain(object),
                "{title} with {values}"
            );
        }
        reached += &flags(&of_chart).join(" ");
        muster(None, &[&flags(&of_chart)[..], &["--help"]].concat()).unwrap();
    }
    let help = muster(None, &["controller", "--help"]).unwrap();
    let known = help
        .lines()
        .take_while(|line| *line != "Cluster:")
        .filter_map(|line| line.split_whitespace().next())
        .filter(|word| word.starts_with("--"));
    // The pod has its own account, and its Lease is in its own namespace.
    assert_eq!(
        Vec::from_iter(known.filter(|flag| !reached.contains(flag))),
        ["--lease-namespace"]
    );
}

#[test]
fn the_chart_passes_lint_and_has_the_crates_version() {
    helm(None, &["lint", CHART]).unwrap();
    let version = env!("CARGO_PKG_VERSION");
    let shown = yaml(&helm(None, &["show", "chart", CHART]).unwrap());
    assert_eq!(
        [shown.text("version"), shown.text("appVersion")],
        [version, version]
    );
}

#[test]
fn queues_from_values_switch_the_default_queue_off_unless_it_is_asked_for() {
    let has_default = |values| !flags(&chart(values).unwrap()).contains(&"--no-default-queue");
    assert!(!has_default("queues: {root.a: {max: {cpu: 1}}}"));
    assert!(has_default("{queues: {root.a: {}}, defaultQueue: true}"));
}

#[test]
fn monitoring_objects_hold_the_charts_files() {
    let on = "{serviceMonitor: {enabled: true}, prometheusRule: {enabled: true}, grafanaDashboard: {enabled: true}}";
    let (all, file) = (chart(on).unwrap(), |name| {
        std::fs::read_to_string(format!("{CHART}/monitoring/{name}")).unwrap()
    });
    assert_eq!(
        all["PrometheusRule muster-system/muster"]["spec"],
        yaml(&file("alerts.yaml"))
    );
    assert_eq!(
        all["ConfigMap muster-system/muster-dashboard"]["data"]["muster.json"],
        file("dashboard.json")
    );
    let (monitor, service) = (
        &all["ServiceMonitor muster-system/muster"],
        &all["Service muster-system/muster"],
    );
    assert_eq!(
        monitor.text("spec.endpoints.0.port"),
        service.text("spec.ports.0.name")
    );
}

#[test]
fn the_alert_for_a_missing_policy_is_left_out_if_the_policy_is_turned_off() {
    let alerts = |has_policy: bool| {
        let values =
            format!("{{prometheusRule: {{enabled: true}}, policy: {{enabled: {has_policy}}}}}");
        let all = chart(&values).unwrap();
        let rules = all["PrometheusRule muster-system/muster"].list("spec.groups.0.rules");
        Vec::from_iter(rules.iter().map(|rule| rule.text("alert").to_owned()))
    };
    let (mut with, without) = (alerts(true), alerts(false));
    assert_eq!(with.len(), without.len() + 1);
    with.retain(|name| name != "MusterAdmissionPolicyMissing");
    assert_eq!(with, without);
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    for (values, words) in [
        ("image: {repository: ''}", "set image.repository"),
        ("replica: 2", "'replica' not allowed"),
        (
            "dialects: {spark: false}",
            "dialects.spark: there is no such API",
        ),
        ("queues: {research: {}}", "research"),
        ("allowKinds: [report]", "allowKinds"),
        (
            "allowKinds: [Role.rbac.authorization.k8s.io]",
            "can never be an item",
        ),
        (
            "{watchNamespaces: [a], watchNamespaceSelector: b}",
            "not both",
        ),
        (
            "watchNamespaceSelector: 'a > 1'",
            "not a term of a label selector",
        ),
        ("leaderElection: false", "replicas must be 1"),
    ] {
        assert_mentions(chart(values).map(drop).unwrap_err(), &[words]);
    }
}

#[test]
fn a_wrong_flag_or_kubeconfig_is_refused_by_name() {
    for (flags, words) in [
        (&[][..], "--image"),
        (
            &["--image=own", "--namespace=A"],
            "not the name of a namespace",
        ),
        (
            &[
                "--no-controller",
                "--allow-kind=Role.rbac.authorization.k8s.io",
            ],
            "can never be an item",
        ),
        (&["--no-controller"], "cannot use the kubeconfig"),
    ] {
        assert_mentions(
            muster(None, &[&["install"], flags].concat()).unwrap_err(),
            &[words],
        );
    }
}
