# Spark names a bean <namespace>.<application>.<driver, or an executor's number>.<metric>, and may add its type.
# The first rule that matches applies.
lowercaseOutputName: true
rules:
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.spark\.streaming\.([^.]+)\.([^,>]+)[^>]*><>Value'
    name: spark_structured_streaming_driver_$4
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2, query_name: $3}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.[^,>]+\.StreamingMetrics\.streaming\.([^,>]+)[^>]*><>Value'
    name: spark_streaming_driver_$3
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.([^,>]+)[^>]*><>Value'
    name: spark_driver_$3
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.driver\.([^,>]+)[^>]*><>Count'
    name: spark_driver_$3_count
    type: COUNTER
    labels: {app_namespace: $1, app_id: $2}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.(\d+)\.(?:executor\.)?([^,>]+)[^>]*><>Value'
    name: spark_executor_$4
    type: GAUGE
    labels: {app_namespace: $1, app_id: $2, executor_id: $3}
  - pattern: 'metrics<name=([^.]+)\.([^.]+)\.(\d+)\.(?:executor\.)?([^,>]+)[^>]*><>Count'
    name: spark_executor_$4_count
    type: COUNTER
    labels: {app_namespace: $1, app_id: $2, executor_id: $3}
