# bootstrap up -f examples/all_reduce/tfjob.yaml --code examples/all_reduce --data sample
apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: all-reduce
spec:
  successPolicy: AllWorkers
  tfReplicaSpecs:
    Worker:
      replicas: 3
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: tensorflow
              image: docker.io/tensorflow/tensorflow:2.17.0
              command: [python, mirrored.py, --train_steps=200]
