"""When exec fails, a pod is blamed only if another one answers."""

import time

from harness.proxy import NO_AGENT, reply
from support.counting import assert_undisturbed, begin, counter, python_job


def refusing(part):
    return lambda request: NO_AGENT if "/exec" in request and part in request else None


def test_a_tunnel_that_fails_for_25_s_costs_no_pod_at_the_start_or_later(space, proxy):
    proxy.intercept = refusing("")
    run = space.start(*counter())
    run.expect("3 of 3 are running; No pod answers.*No agent available")
    time.sleep(22)
    proxy.intercept = lambda request: None
    run.expect("global step")

    proxy.intercept = refusing("runner.sh")  # a short exec works, and that must not mislead
    proxy.cut_connections()
    began = time.monotonic()
    run.expect("No pod answers.*No agent available. Waiting", began)
    assert "No agent available" in space.run("status", code=3).text
    proxy.intercept = lambda request: (
        reply(403, {"message": "closed"}) if "/exec" in request else None
    )
    assert "no pod answers" in space.run("logs", code=3).text
    time.sleep(max(0, began + 25 - time.monotonic()))
    proxy.intercept = lambda request: None
    assert_undisturbed(space, run)
    assert not [each for each in proxy.requests if each.startswith("DELETE") and "/pods/" in each]


def test_a_proxy_that_drops_upgrades_is_named_by_doctor_and_up(space, proxy):
    job = python_job("--command", "true", workers=2)
    space.run(*job, "--no-run")
    proxy.drops_upgrade = True
    checks = {each["name"]: each for each in space.run("doctor", *job[1:], code=3).json["checks"]}
    assert "Upgrade request required" in checks["exec"]["detail"]
    run = space.run(*job, code=3)
    assert "Upgrade request required" in run.json["error"]["message"]
    assert "Replacing" not in run.text and space.leftovers() == []

    proxy.intercept = refusing("")
    assert "No agent available" in space.run("doctor", *job[1:], code=3).text


def test_a_replacement_that_fails_as_its_predecessor_did_ends_the_start(space, proxy):
    proxy.intercept = refusing("-ps-")
    run = space.run(*counter("--silence-timeout", "8s"), code=3)
    assert len(run.find("Replacing it")) == 1
    message = run.json["error"]["message"]
    assert "No agent available" in message and "had failed too" in message


def test_one_pod_that_fails_while_others_answer_is_replaced(space, proxy):
    run = begin(space, "--silence-timeout", "8s")
    proxy.intercept = refusing(space.pod_names()["ps-0"])
    proxy.cut_connections()
    run.expect("global step", run.expect("Lost ps-0.*has not answered").at + 1)
