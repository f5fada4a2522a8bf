apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: recommender
spec:
  successPolicy: AllWorkers
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 2
  tfReplicaSpecs:
    PS:
      template:
        spec:
          containers:
            - name: tensorflow
              image: lab.invalid/trainer:1
              command: [python, train.py]
    Worker:
      replicas: 4
      restartPolicy: OnFailure
      template:
        metadata:
          annotations:
            team: ranking
        spec:
          containers:
            - name: tensorflow
              image: lab.invalid/trainer:1
              command: [python, train.py]
              env:
                - name: TOKEN
                  valueFrom: {secretKeyRef: {name: keys, key: token}}
              resources:
                limits: {cpu: 2, memory: 4Gi, nvidia.com/gpu: 1}
