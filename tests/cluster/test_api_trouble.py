"""Losing the API server is not losing a pod."""

import itertools
import json
import re
import time
from pathlib import Path

from harness.command import eventually
from harness.proxy import EXPIRED_WATCH, TOO_MANY, reply
from support import write
from support.counting import assert_undisturbed, begin, counter, python_job
from support.logins import in_seconds, plugin
from support.servers import Serving, Tunnel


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


def test_status_does_not_wait_for_ever_when_the_api_server_goes_while_it_asks(space, proxy):
    space.run(*counter("--detach"))

    def go_away_at_the_first_exec(request):
        if "/exec" in request:
            proxy.intercept = lambda request: b""
            return b""
        return None

    proxy.intercept = go_away_at_the_first_exec
    assert "The API server does not answer" in space.run("status", code=3).text


def test_a_wait_for_a_webhook_is_explained(space, proxy):
    failure = reply(500, {"message": "failed calling webhook"})
    proxy.intercept = lambda request: failure if re.match("PATCH.*/deployments/", request) else None
    run = space.start(*python_job("--command", "true"))
    run.expect("failed calling webhook. Trying again")
    proxy.intercept = lambda request: None
    run.finish()


def edit_kubeconfig(space, kind, source=None, **changes):
    config = json.loads((source or space.kubeconfig).read_text())
    config[f"{kind}s"][0][kind] |= changes
    space.kubeconfig.write_text(json.dumps(config))


def test_a_plugin_that_fails_during_the_run_is_waited_for(space):
    token = json.loads(space.kubeconfig.read_text())["users"][0]["user"]["token"]
    login = plugin(token=token, expirationTimestamp=in_seconds(15))
    edit_kubeconfig(space, "user", token=None, exec=login)
    run = begin(space)
    write("bin/complaint", "The portal is closed")
    run.expect("credential plugin .* The portal is closed. Waiting")
    time.sleep(10)
    plugin(token=token)
    Path("bin/complaint").unlink()
    assert_undisturbed(space, run)
    assert token not in run.text


def test_an_administrator_who_acts_as_a_user_has_only_that_users_rights(space):
    admin = write("admin", space.admin("config", "view", "--flatten", "--minify", "-o=json"))
    edit_kubeconfig(space, "user", admin, **{"as": f"system:serviceaccount:{space.namespace}:user"})
    with Serving(Tunnel) as tunnel:
        edit_kubeconfig(space, "cluster", **{"proxy-url": f"socks5://a:b@127.0.0.1:{tunnel.port}"})
        job = python_job("--command", "true")
        assert re.search(r'serviceaccount:test-\w+:user" cannot', space.run(*job, code=3).text)
        assert space.run(*job, "-n", space.namespace).json["state"] == "succeeded"
        assert set(tunnel.seen) == {"socks a:b@127.0.0.1"}
