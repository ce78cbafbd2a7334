groups:
  - name: muster
    rules:
      - alert: MusterHasNoLeader
        expr: absent(muster_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Muster replica leads, so no work is admitted or finished. Running pods go on.
      - alert: MusterHasTwoLeaders
        expr: sum(muster_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Two installations of Muster write to one cluster, and can give the same room away twice.
      - alert: MusterReplicaNotReady
        expr: muster_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot fill its caches. Its /readyz says why."
      - alert: MusterAdmissionPolicyMissing
        expr: muster_admission_policy_in_force == 0 and muster_leader == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The admission policy is not in force, so tenants' permissions are not checked and no new work starts. Muster's log has the remedy.
      - alert: MusterApiErrors
        expr: |
          sum(rate(muster_api_requests_total{code=~"none|401|429|5.."}[5m]))
            > 0.1 * sum(rate(muster_api_requests_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of Muster's requests fail in the API server.
      - alert: MusterWatchFails
        expr: sum by (resource) (rate(muster_watch_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Muster cannot watch {{ $labels.resource }}. Its log says why.
      - alert: MusterCyclesAreSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(muster_cycle_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Muster takes more than a second to decide.
      - alert: MusterQueueAboveMax
        expr: muster_queue_usage > muster_queue_max
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Queue {{ $labels.queue }} holds more {{ $labels.resource }} than its max.
      # QueueClosed is left out, because it is also the reason while an administrator holds or drains a queue.
      - alert: MusterWorkCannotStart
        expr: |
          sum by (queue, reason) (
            muster_waiting_wrappers{reason=~"QueueNotFound|QueueInvalid|NamespaceNotAllowed|NoSuitableNode|ClassNotFound|KindUnavailable|InputMissing"}
          ) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Work in queue {{ $labels.queue }} waits for {{ $labels.reason }}, which waiting does not fix.
      - alert: MusterStartsTimeOut
        expr: sum by (queue) (increase(muster_attempts_ended_total{reason="StartTimeout"}[1h])) > 5
        labels: {severity: warning}
        annotations:
          summary: Gangs of queue {{ $labels.queue }} are admitted, but their pods do not come up.
