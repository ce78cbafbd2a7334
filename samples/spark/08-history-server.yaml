# A history server at http://spark-history:18080, for the applications that write their event logs to this volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: spark-events
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: spark-history
spec:
  selector: {spark.operator/spark-app-name: spark-history, spark-role: driver}
  ports: [{name: http, port: 18080}]
---
apiVersion: spark.apache.org/v1
kind: SparkApplication
metadata:
  name: spark-history
spec:
  runtimeVersions: {sparkVersion: 4.0.1}
  mainClass: org.apache.spark.deploy.history.HistoryServer
  sparkConf:
    spark.kubernetes.container.image: spark:4.0.1
    spark.kubernetes.driver.request.cores: 200m
    spark.driver.memory: 512m
    spark.history.fs.logDirectory: /events
    spark.kubernetes.driver.volumes.persistentVolumeClaim.events.options.claimName: spark-events
    spark.kubernetes.driver.volumes.persistentVolumeClaim.events.mount.path: /events
  applicationTolerations:
    restartConfig: {restartPolicy: Always, maxRestartAttempts: 1000000}
