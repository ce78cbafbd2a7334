apiVersion: v2
name: muster
description: A Kubernetes controller that queues batch work and starts it as whole gangs
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [batch, queue, gang-scheduling, spark]
