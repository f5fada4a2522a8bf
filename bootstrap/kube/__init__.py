"""Talks to Kubernetes: requests, watches, exec and port-forward, on plain dicts.

The client library's generated API classes take over a second to import, so only its kubeconfig
loader and its connection pool are used.
"""
