"""The benchmarks that run on a real control plane. docs/reference/performance.md has their results."""
