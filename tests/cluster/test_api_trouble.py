"""Losing the API server is not losing a pod."""

import itertools
import time

from harness.command import eventually
from harness.proxy import EXPIRED_WATCH, TOO_MANY
from support.counting import assert_every_step_once, begin, let_finish, steps_in


def assert_undisturbed(space, run):
    run.expect("global step", time.monotonic())
    let_finish(space)
    record = run.finish().json
    assert record["restarts"] == 0
    assert_every_step_once(record)
    assert steps_in(run.text) == list(range(1, record["metrics"]["global_step"] + 1))


def test_an_outage_longer_than_a_pods_silence_restarts_nothing(space, proxy):
    run = begin(space)
    proxy.intercept = lambda request: b""
    proxy.cut_connections()
    gone = run.expect("The API server does not answer")
    time.sleep(16)
    proxy.intercept = lambda request: None
    run.expect("The API server is back", gone.at)
    assert_undisturbed(space, run)


def test_silence_timeout_spares_a_pod_that_is_silent_for_longer_than_the_default(space, proxy):
    run = begin(space, "--silence-timeout", "5m")
    silent = space.pod_names()["ps-0"]
    proxy.intercept = lambda request: b"" if f"{silent}/exec" in request else None
    proxy.cut_connections()
    run.expect("global step", time.monotonic() + 18)
    proxy.intercept = lambda request: None
    assert_undisturbed(space, run)


def test_dropped_streams_429s_and_expired_watches_lose_no_line(space, proxy):
    turns, watches = itertools.count(), itertools.count()

    def misbehave(request):
        if "watch=true" in request and next(watches) < 3:
            return EXPIRED_WATCH
        return TOO_MANY if next(turns) % 5 == 0 else None

    proxy.intercept = misbehave
    run = begin(space)
    for _ in range(5):
        proxy.cut_connections()
        run.expect("global step", time.monotonic() + 0.5)
    assert_undisturbed(space, run)
    assert next(watches) > 3


def test_a_token_that_is_replaced_during_the_run_is_read_again(space):
    space.admin("create", "secret", "generic", "login")
    space.log_in("--bound-object-kind=Secret", "--bound-object-name=login")
    old = space.folder / "old.kubeconfig"
    old.write_bytes(space.kubeconfig.read_bytes())
    run = begin(space)
    space.log_in()
    space.admin("delete", "secret", "login")
    eventually(lambda: space.start("status", "--kubeconfig", old).process.wait() == 3)
    assert_undisturbed(space, run)
