"""200 MB each way, as a whole `up` on a waiting pod, against `kubectl cp`."""

import os
import shutil
from collections.abc import Iterator

from benchmarks.rows import bounded, compared, peak_megabytes, seconds
from harness import lab
from harness.space import Space

MEGABYTES = 200


def measure(space: Space, rounds: int) -> Iterator[str]:
    job = ["up", "--image", lab.image("shell"), "--ps", 0, "--workers", 1, "--data", "big"]
    big = space.folder / "big"
    big.write_bytes(os.urandom(MEGABYTES * 10**6))
    space.run(*job, "--command", "true")
    remote = f"{space.pod_names()['worker-0']}:/bootstrap/tmp/big"
    up, down, kubectl_up, kubectl_down, memory = [], [], [], [], []
    for _ in range(rounds):
        big.touch()
        upload = space.start(*job, "--command", "true")
        peak = peak_megabytes(upload)
        kubectl_up.append(seconds(space.spawn(lab.KUBECTL, "cp", "big", remote)))
        download = space.start(
            *job, "--command", "ln {data_dir}/big {train_dir}", "--no-host-flags"
        )
        memory.append(max(peak, peak_megabytes(download)))
        kubectl_down.append(seconds(space.spawn(lab.KUBECTL, "cp", remote, "runs/back")))
        up.append(seconds(upload))
        down.append(seconds(download))
        shutil.rmtree(space.folder / "runs")
    yield compared(f"Upload of {MEGABYTES} MB", up, kubectl_up, 1.5)
    yield compared(f"Download of {MEGABYTES} MB", down, kubectl_down, 1.5)
    yield bounded("The CLI's memory meanwhile", memory, 100)
