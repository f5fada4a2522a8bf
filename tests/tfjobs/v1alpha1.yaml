apiVersion: kubeflow.org/v1alpha1
kind: TFJob
metadata:
  name: benchmark
spec:
  tfImage: lab.invalid/stock:1
  terminationPolicy:
    chief: {replicaName: WORKER, replicaIndex: 0}
  replicaSpecs:
    - replicas: 3
      tfReplicaType: WORKER
      template:
        metadata: {creationTimestamp: null}
        spec:
          containers:
            - name: tensorflow
              image: lab.invalid/trainer:1
              workingDir: /opt/trainer
              args: [python, train.py, --rate, 0.10]
    - tfReplicaType: PS
