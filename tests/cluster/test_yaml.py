"""Kubernetes reads YAML by other rules than PyYAML, so kubectl itself reads our quoting back."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from bootstrap.plan.manifests import to_yaml
from harness.space import kubectl, manifest

DOUBTFUL = ["1e3", "y", "N", "on", "0o7", "0x1F", "null", "1_000", "a: b", "~", ".inf", "<<", "="]
TEXTS = st.text() | st.text("0123456789eE+-._:xob ynYN\n#'\"")


@settings(max_examples=15)
@given(texts=st.lists(TEXTS, min_size=20, max_size=40))
def test_text_stays_text_for_kubectl(admin_kubeconfig, texts):
    data = {f"key{number}": text for number, text in enumerate([*DOUBTFUL, *texts])}
    written = to_yaml([manifest("v1", "ConfigMap", "texts") | {"data": data}])
    read = ["label", "--local", "-f", "-", "read=yes", "-o=json"]
    assert json.loads(kubectl(admin_kubeconfig, *read, stdin=written))["data"] == data
