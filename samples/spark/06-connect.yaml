# A Spark Connect server. One executor is booked with it, and up to three more come while its queue has room.
# To reach it: `kubectl port-forward service/notebooks-server 15002`, and then connect to sc://localhost.
apiVersion: sparkoperator.k8s.io/v1alpha1
kind: SparkConnect
metadata:
  name: notebooks
spec:
  sparkVersion: 4.0.1
  image: spark:4.0.1
  sparkConf:
    spark.kubernetes.driver.request.cores: 300m
    spark.kubernetes.executor.request.cores: 300m
  server:
    memory: 768m
    template:
      spec: {serviceAccountName: spark}
  executor: {memory: 512m}
  dynamicAllocation: {enabled: true, minExecutors: 1, maxExecutors: 4}
