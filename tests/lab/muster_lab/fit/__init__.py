"""The comparison of Muster's node fit with kube-scheduler's, on seeded random clusters and gangs."""
