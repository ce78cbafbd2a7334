# A standalone cluster at spark://shared-master-svc:7077. The master and one worker start together, and the second
# worker as soon as the queue has room.
apiVersion: spark.apache.org/v1
kind: SparkCluster
metadata:
  name: shared
spec:
  runtimeVersions: {sparkVersion: 4.0.1}
  clusterTolerations:
    instanceConfig: {initWorkers: 2, minWorkers: 1, maxWorkers: 4}
  sparkConf:
    spark.kubernetes.container.image: spark:4.0.1
  masterSpec:
    statefulSetSpec:
      template:
        spec:
          containers:
            - name: master
              resources:
                requests: {cpu: 200m, memory: 512Mi}
  workerSpec:
    statefulSetSpec:
      template:
        spec:
          containers:
            - name: worker
              # What the worker offers to applications. Without these, it offers the whole node.
              env:
                - {name: SPARK_WORKER_CORES, value: "1"}
                - {name: SPARK_WORKER_MEMORY, value: 1g}
              resources:
                requests: {cpu: 300m, memory: 1536Mi}
