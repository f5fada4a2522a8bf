"""Lets Optuna choose the trainer's flags. Each trial is an ordinary run on the same pods.

    pip install optuna
    python examples/optuna_search.py 20

The cluster, the namespace and the image come from KUBECONFIG and the BOOTSTRAP_* variables.
"""

import math
import sys

import optuna

import bootstrap


def accuracy(trial: optuna.Trial) -> float:
    rate = trial.suggest_float("learning_rate", 0.001, 0.03, log=True)
    units = trial.suggest_int("hidden_units", 50, 300)
    args = [f"--learning_rate={rate}", f"--hidden_units={units}"]
    record = bootstrap.up(bootstrap.load_settings(args=args, label=f"trial-{trial.number}"))
    trial.set_user_attr("run", record.id)
    if record.state != "succeeded" or not record.collected:
        return math.nan  # Optuna counts the trial as failed, and goes on
    return float(record.metrics["test_accuracy"])


if __name__ == "__main__":
    study = optuna.create_study(direction="maximize")
    study.optimize(accuracy, n_trials=int(sys.argv[1]) if len(sys.argv) > 1 else 20)
    print(f"The best run is {study.best_trial.user_attrs['run']}: {study.best_params}")
    print("The pods stay. Delete them with `bootstrap down`.")
