"""Does one thing for many pods at once.

Its threads are daemons, unlike a ThreadPoolExecutor's, so Ctrl-C never waits for a dead pod.
"""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
AT_ONCE = 16


class DaemonPool:
    def __init__(self) -> None:
        self._turns = threading.Semaphore(AT_ONCE)

    def submit(self, work: Callable[[T], R], item: T) -> Future[R]:
        future: Future[R] = Future()

        def run() -> None:
            with self._turns:
                if future.set_running_or_notify_cancel():
                    try:
                        future.set_result(work(item))
                    except BaseException as error:
                        future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        return future


def for_each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Every result, in order. The first failure is raised once all the work has ended."""
    pool = DaemonPool()
    futures = [pool.submit(work, item) for item in items]
    try:
        for future in futures:
            future.exception()
    finally:
        for future in futures:
            future.cancel()
    return [future.result() for future in futures]
