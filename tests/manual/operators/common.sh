# shellcheck shell=bash
# What the stand-ins share. A stand-in creates what a peer leaves in a cluster, under the peer's default names, and runs
# none of its code. The pages docs/tasks/administrators/move-from-*.md call them from `test only` comments.
set -euo pipefail

# Whether the real operator runs while its Deployment has a pod. The script then only submits work, and waits for it.
is_real() { [ -n "${REAL_OPERATOR:-}" ]; }

# Repeats a command until it succeeds, for up to two minutes.
eventually() {
  local deadline=$((SECONDS + 120)) output
  until output=$("$@" 2>&1); do
    [ $SECONDS -lt $deadline ] || { echo "$output" >&2 && return 1; }
    sleep 0.2
  done
}

# await NAMESPACE TYPE/NAME JSONPATH VALUE
await() { kubectl wait "$2" --namespace "$1" --for "jsonpath={$3}=$4" --timeout 2m >/dev/null; }

# fail NAMESPACE SELECTOR
fail() { "$(dirname "$0")/finish" "$1" "$2" 1; }

# Creates the objects on standard input, which are JSON or YAML.
create() { kubectl create --filename - >/dev/null; }

# No pod can be created in a new namespace until the controller manager has given it the account `default`.
namespace() {
  kubectl create namespace "$1" >/dev/null
  until kubectl get serviceaccount default --namespace "$1" >/dev/null 2>&1; do sleep 0.1; done
}

# crd GROUP VERSION KIND [SCOPE]: a CRD that keeps every field. It declares no `status.wrapper`, so it is not Muster's.
crd() {
  local plural=${3,,}s
  kubectl get crd "$plural.$1" >/dev/null 2>&1 && return
  create <<YAML
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: $plural.$1
  annotations: {api-approved.kubernetes.io: 'unapproved, a stand-in'}  # required in a group under k8s.io
spec:
  group: $1
  scope: ${4:-Namespaced}
  names: {kind: $3, plural: $plural}
  versions:
    - name: $2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
YAML
  until kubectl get "$plural.$1" >/dev/null 2>&1; do sleep 0.1; done
}

# deployment NAMESPACE NAME [LABEL]: a Deployment whose pod does nothing.
deployment() {
  local labels="{${3:-app: $2}}"
  create <<YAML
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: $1, name: $2}
spec:
  selector: {matchLabels: $labels}
  template: {metadata: {labels: $labels}, spec: {containers: [$(container main 10m)]}}
YAML
}

# webhook Mutating|Validating NAME FAILURE_POLICY GROUP RESOURCE: its Service does not exist, as if the operator were down.
webhook() {
  if is_real; then return; fi
  create <<YAML
apiVersion: admissionregistration.k8s.io/v1
kind: $1WebhookConfiguration
metadata: {name: $2}
webhooks:
  - name: stand-in.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: $3
    clientConfig: {service: {namespace: default, name: no-such-service}}
    rules: [{apiGroups: ["$4"], apiVersions: ["*"], resources: [$5], operations: [CREATE, UPDATE]}]
YAML
}

# set_status NAMESPACE TYPE/NAME STATUS
set_status() {
  kubectl patch "$2" --namespace "$1" --subresource status --type merge --patch "status: $3" >/dev/null
}

# owner NAMESPACE TYPE/NAME: prints the owner references of something that this object has created.
owner() {
  kubectl get "$2" --namespace "$1" --output json |
    jq --compact-output '[{apiVersion, kind, name: .metadata.name, uid: .metadata.uid, controller: true}]'
}

# container NAME CPU [MEMORY]
container() {
  echo "{name: $1, image: busybox, command: [sleep, '3600'], resources: {requests: {cpu: $2${3:+, memory: $3}}}}"
}

# job_spec POD_LABELS [POD_FIELD]: the spec of a Job with one pod of 2 CPUs. Its time to live makes Muster give it a finalizer.
job_spec() {
  local pod
  pod="{restartPolicy: Never, containers: [$(container main 2)], ${2:-}}"
  echo "{ttlSecondsAfterFinished: 3600, backoffLimit: ${BACKOFF_LIMIT:-6}, template: {metadata: {labels: {$1}}, spec: $pod}}"
}

# spark_pod NAMESPACE NAME ROLE LABEL OWNER: a pod of the size that PySpark has by default.
spark_pod() {
  create <<YAML
apiVersion: v1
kind: Pod
metadata: {namespace: $1, name: $2, labels: {spark-role: $3, $4}, ownerReferences: $5}
spec: {restartPolicy: Never, containers: [$(container "spark-kubernetes-$3" 1 1433Mi)]}
YAML
}
