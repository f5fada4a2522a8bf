import pytest

from support import TFJOBS, log_of, write
from support.clusters import image


@pytest.mark.parametrize("path", sorted(TFJOBS.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_server_accepts_each_dialect(warm, path):
    rendered = warm.run("render", "-f", path, "-n", warm.namespace).stdout
    applied = warm.admin("apply", "--dry-run=server", "-f", "-", stdin=rendered)
    assert applied.count("created") == rendered.count("---") >= 5


def test_a_template_and_its_policies_are_honoured(space):
    space.admin("create", "configmap", "words", "--from-literal=greeting=hello")
    tfjob = f"""
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {{name: kept}}
spec:
  runPolicy: {{cleanPodPolicy: All, backoffLimit: 1}}
  tfReplicaSpecs:
    Master:
      restartPolicy: OnFailure
      template:
        spec:
          volumes: [{{name: scratch, emptyDir: {{}}}}]
          containers:
            - name: sidecar
              image: {image("shell")}
              command: [sh, -c, "echo beside >/scratch/note; sleep 600"]
              volumeMounts: [{{name: scratch, mountPath: /scratch}}]
            - name: tensorflow
              image: {image("shell")}
              workingDir: /scratch
              command: [sh, -c]
              args: ["cat note; echo $(WORD) [$TF_CONFIG]; ! mkdir tried 2>/dev/null"]
              env: [{{name: WORD, valueFrom: {{configMapKeyRef: {{name: words, key: greeting}}}}}}]
              volumeMounts: [{{name: scratch, mountPath: /scratch}}]
"""
    record = space.run("up", "--json", "-f", write("job.yaml", tfjob)).json
    assert log_of(record, "master-0") == "beside\nhello []\n" * 2
    assert record["restarts"] == 1
    assert space.leftovers() == []
