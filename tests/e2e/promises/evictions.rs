//! Nothing is evicted in vain, or against the rules of Kubernetes.
