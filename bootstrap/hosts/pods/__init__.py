"""Tasks in Kubernetes pods, which are found by a watch and reached by exec."""
