# Two teams share 32 GPUs. Vision borrows what speech leaves idle, and speech takes it back at 2h.
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: root.vision
spec:
  guaranteed: {nvidia.com/gpu: 16}
---
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: root.speech
spec:
  guaranteed: {nvidia.com/gpu: 16}
  preemption: {maxWait: 0s}   # without this, speech waits for vision's jobs to end
---
nodes:
  - name: gpu
    count: 4
    allocatable: {cpu: 64, nvidia.com/gpu: 8}
jobs:
  - name: sweep
    queue: vision
    repeat: 12
    every: 10m
    resources: {cpu: 16, nvidia.com/gpu: 4}
    duration: 3h
    timeout: 4h
  - name: train
    queue: speech
    submit: 2h
    pods: 2
    resources: {cpu: 48, nvidia.com/gpu: 8}
    duration: 2h30m
    timeout: 4h
