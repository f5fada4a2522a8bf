apiVersion: mlkube.io/v1beta1
kind: TfJob
metadata:
  name: First_Job
spec:
  tensorBoard:
    logDir: /logs
    volumes: [{name: logs, persistentVolumeClaim: {claimName: logs}}]
    volumeMounts: [{name: logs, mountPath: /logs}]
  replica_specs:
    - tf_port: 3333
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: tensorflow
              image: lab.invalid/trainer:1.10
              resources:
                limits: {alpha.kubernetes.io/nvidia-gpu: 1}
    - replicas: 2
      tfReplicaType: PS
