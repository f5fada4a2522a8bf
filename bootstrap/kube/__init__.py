"""Talks to Kubernetes: requests, watches, exec and port-forward, on plain dicts.

It does not use the Kubernetes client library. That reads a kubeconfig by other rules than kubectl,
and so can reach another cluster, or act as another user. The rules here are those of client-go.
"""

# The channels of an exec. They stand here, so that naming one imports no client.
STDIN, STDOUT, STDERR, STATUS, RESIZE, CLOSE = 0, 1, 2, 3, 4, 255
