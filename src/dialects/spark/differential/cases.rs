//! The applications that both submit. Each costs a JVM for each release, so each holds many settings.

use muster_api::testing::yaml;

use crate::spark::tests::application;
use crate::spark::{Application, Program};

fn program(resource: &str, main_class: &str) -> Program {
    Program {
        resource: resource.into(),
        main_class: main_class.into(),
        ..Program::default()
    }
}

pub fn of(version: &str) -> Vec<(&'static str, Application)> {
    let mut cases = vec![("jvm", jvm()), ("python", python(version)), ("r", r())];
    match version {
        "3.5.7" => cases.push(("statefulset", stateful_set())),
        "4.2.0" => cases.push(("local", local())),
        _ => {}
    }
    for (_, app) in &mut cases {
        (app.version, app.network_policies) = (version.into(), true);
    }
    cases
}

fn jvm() -> Application {
    Application {
        name: "My_App (1)".into(),
        ..application("")
    }
}

/// Everything through settings.
fn python(version: &str) -> Application {
    let mut app = application(
        "spark.driver.memory 2g
        spark.driver.cores 2
        spark.driver.minMemoryOverhead 1g
        spark.driver.resource.gpu.amount 1
        spark.driver.resource.gpu.vendor nvidia.com
        spark.executor.memory 2G
        spark.executor.cores 4
        spark.executor.pyspark.memory 256m
        spark.executor.resource.fpga.amount 2
        spark.executor.resource.fpga.vendor example.com
        spark.memory.offHeap.enabled true
        spark.memory.offHeap.size 128m
        spark.dynamicAllocation.enabled true
        spark.dynamicAllocation.minExecutors 1
        spark.dynamicAllocation.initialExecutors 2
        spark.executor.instances 3
        spark.driver.port 7100
        spark.blockManager.port 7200
        spark.ui.port 4100
        spark.pyspark.python /usr/bin/python3
        spark.jars local:///a.jar,http://files/b.jar
        spark.files http://files/data.txt
        spark.archives local:///env.tgz#env
        spark.submit.pyFiles local:///lib.py,http://files/more.zip
        spark.executorEnv.MODE fast
        K.container.image.pullPolicy Always
        K.container.image.pullSecrets one, two
        K.executor.container.image other
        K.authenticate.driver.serviceAccountName spark
        K.scheduler.name shared
        K.executor.scheduler.name own
        K.node.selector.zone a
        K.node.selector.disk hdd
        K.driver.node.selector.disk ssd
        K.executor.node.selector.spot true
        K.hadoop.configMapName existing
        K.local.dirs.tmpfs true
        K.driverEnv.GIVEN_1 a b
        K.driverEnv.GIVEN_2 $(GIVEN_1)
        K.driver.request.cores 500m
        K.driver.limit.cores 1500m
        K.executor.request.cores 3
        K.executor.limit.cores 5
        K.driver.label.example.com/team data
        K.executor.label.team data
        K.driver.annotation.logs /{{APP_ID}}/{{EXECUTOR_ID}}
        K.executor.annotation.logs /{{APP_ID}}/{{EXECUTOR_ID}}
        K.driver.service.label.team data
        K.driver.service.annotation.prometheus.io/scrape true
        K.driver.service.ipFamilyPolicy PreferDualStack
        K.driver.service.ipFamilies IPv6,IPv4
        K.driver.secrets.keys /etc/keys
        K.executor.secrets.keys /etc/keys
        K.driver.secretKeyRef.PASSWORD db:password
        K.driver.volumes.hostPath.host.mount.path /host
        K.driver.volumes.hostPath.host.mount.readOnly true
        K.driver.volumes.hostPath.host.options.path /data
        K.driver.volumes.hostPath.host.options.type Directory
        K.driver.volumes.nfs.share.mount.path /share
        K.driver.volumes.nfs.share.mount.subPath mine
        K.driver.volumes.nfs.share.options.path /export
        K.driver.volumes.nfs.share.options.server nfs
        K.driver.volumes.emptyDir.cache.mount.path /cache
        K.driver.volumes.emptyDir.cache.mount.subPathExpr $(GIVEN_1)
        K.driver.volumes.emptyDir.cache.options.medium Memory
        K.driver.volumes.emptyDir.cache.options.sizeLimit 1Gi
        K.executor.volumes.persistentVolumeClaim.spark-local-dir-a.mount.path /scratch
        K.executor.volumes.persistentVolumeClaim.spark-local-dir-a.options.claimName disk-SPARK_EXECUTOR_ID",
    );
    app.conf.insert(
        "spark.text".into(),
        "a=b:c #d \\ \\u0041 é😀\nspark.driver.memory=9g\n".into(),
    );
    app.conf.insert("not.spark".into(), "dropped".into());
    if version.starts_with('4') {
        app.conf.insert(
            "spark.kubernetes.executor.label.id".into(),
            "{{APP_ID}}-{{EXECUTOR_ID}}".into(),
        );
    }
    let arguments = ["--input", "two words", ""].map(String::from).into();
    Application {
        program: Program {
            arguments,
            ..program("http://files/job.py", "")
        },
        ..app
    }
}

/// Templates, conf directories and Kerberos.
fn r() -> Application {
    let template = "
        metadata: {name: replaced, labels: {team: template, spark-role: replaced}, annotations: {kept: 'yes'}}
        spec:
          restartPolicy: OnFailure
          enableServiceLinks: true
          serviceAccountName: template
          priorityClassName: high
          hostNetwork: true
          nodeSelector: {zone: template, kept: 'yes'}
          tolerations: [{key: spot, operator: Exists}]
          imagePullSecrets: [{name: first}]
          schedulingGates: [{name: example.com/other}]
          volumes: [{name: spark-local-dir-mine, emptyDir: {sizeLimit: 1Gi}}]
          initContainers: [{name: proxy, image: proxy, restartPolicy: Always, resources: {requests: {cpu: 100m}}}]
          containers:
            - {name: before, image: sidecar, resources: {limits: {memory: 64Mi}}}
            - name: main
              image: replaced
              imagePullPolicy: Never
              command: [/start]
              args: [first]
              env: [{name: FIRST, value: x}]
              ports: [{name: metrics, containerPort: 8090}]
              volumeMounts: [{name: spark-local-dir-mine, mountPath: /mine}]
              resources: {requests: {cpu: '7', ephemeral-storage: 1Gi}, limits: {cpu: '2', memory: 1Mi}}
            - {name: after, image: sidecar}";
    let defaults = "# beneath the settings\nspark.driver.memory 1g\nspark.executor.memory = 3g  \nspark.long a,\\\n  b";
    let app = application(
        "spark.driver.memory 4g
        spark.executor.memoryOverheadFactor 0.29
        K.driver.pod.name chosen
        K.driver.podTemplateContainerName main
        K.executor.podTemplateContainerName main
        K.container.image.pullSecrets second
        K.authenticate.executor.serviceAccountName settings
        K.node.selector.zone settings
        K.driver.label.team settings
        K.kerberos.krb5.configMapName krb5
        K.kerberos.tokenSecret.name tokens
        K.kerberos.tokenSecret.itemKey token
        K.driver.volumes.persistentVolumeClaim.data.mount.path /data
        K.driver.volumes.persistentVolumeClaim.data.options.claimName OnDemand
        K.driver.volumes.persistentVolumeClaim.data.options.storageClass fast
        K.driver.volumes.persistentVolumeClaim.data.options.sizeLimit 10Gi
        K.driver.volumes.persistentVolumeClaim.data.label.backup never
        K.driver.volumes.persistentVolumeClaim.data.annotation.example.com/note kept",
    );
    let files = [
        ("spark-defaults.conf", defaults),
        ("pools.xml", "<allocations/>"),
        ("pools.xml.template", ""),
    ];
    Application {
        program: program("local:///job.R", ""),
        driver_template: yaml(template),
        executor_template: yaml(template),
        conf_files: files.map(|(name, text)| (name.into(), text.into())).into(),
        hadoop_files: yaml("{core-site.xml: <configuration/>}"),
        ..app
    }
}

/// Also the spellings that Muster mends.
fn stateful_set() -> Application {
    let mut app = application(
        "K.allocation.pods.allocator statefulset
        K.executor.deleteOnTermination false
        K.memoryOverheadFactor 0.2
        spark.dynamicAllocation.enabled true
        spark.dynamicAllocation.initialExecutors 1
        spark.driver.memory 2048
        spark.driver.memoryOverhead 100m
        spark.executor.memory 5g
        spark.local.dir /scratch
        spark.jars local:///a.jar",
    );
    app.program.proxy_user = "alice".into();
    app
}

fn local() -> Application {
    let app = application(
        "K.driver.master local[4]
        K.driver.pod.excludedFeatureSteps org.apache.spark.deploy.k8s.features.NetworkPolicyFeatureStep
        K.container.image spark:{{SPARK_VERSION}}
        spark.connect.grpc.binding.port 15003
        spark.driver.memoryOverheadFactor 0.5
        spark.kerberos.keytab local:///etc/keytab
        spark.kerberos.principal alice",
    );
    Application {
        program: program("spark-internal", "org.example.Server"),
        ..app
    }
}
