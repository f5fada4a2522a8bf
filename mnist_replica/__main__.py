"""`python -m mnist_replica`: check the flags and the data, and only then load TensorFlow."""

import sys
from pathlib import Path

from mnist_replica import data, parameter_server
from mnist_replica.flags import Task, parse_flags


def main() -> None:
    flags, task = parse_flags(sys.argv[1:])
    try:
        if task is None:
            from mnist_replica.download import download

            download("mnist", Path(flags.data_dir), flags.data_mirror)
            print(f"MNIST is in {flags.data_dir}")
        elif task.job == "ps":
            run_parameter_server(task, flags.classic_ps)
        else:
            dataset = data.load(Path(flags.data_dir))
            from mnist_replica.train import train

            train(flags, task, dataset)
    except data.DataError as error:
        sys.exit(f"{error} {error.remedy}")


def run_parameter_server(task: Task, is_classic: bool) -> None:
    library = None if is_classic else parameter_server.load_library()
    if library:
        parameter_server.serve(library, task)
    else:
        from mnist_replica.server import start_server

        start_server(task).join()


if __name__ == "__main__":
    main()
