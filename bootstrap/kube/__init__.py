"""Talks to Kubernetes: requests, watches, exec and port-forward, on plain dicts.

It does not use the Kubernetes client library. That reads a kubeconfig by other rules than kubectl,
and so can reach another cluster, or act as another user. The rules here are those of client-go.
"""
