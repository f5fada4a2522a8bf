apiVersion: kubeflow.org/v1beta2
kind: TFJob
metadata:
  generateName: estimator-
spec:
  cleanPodPolicy: None
  backoffLimit: 5
  activeDeadlineSeconds: 3600
  tfReplicaSpecs:
    Ps: &role
      restartPolicy: ExitCode
      template:
        spec:
          containers:
            - name: tensorflow
              image: lab.invalid/trainer:1
              command: [python, -m, trainer.task]
              ports: [{name: tfjob-port, containerPort: 2223}]
    Master: *role
    Evaluator: *role
