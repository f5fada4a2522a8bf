"""The lab's pods have only IPv4, so what a pod with IPv6 would run is tried on loopback."""

import contextlib
import os
import socket
import sys
from pathlib import Path

import pytest

import bootstrap
from bootstrap.events import ignore
from bootstrap.plan.apps import tensorboard_app
from bootstrap.plan.draft import BoardDraft
from bootstrap.plan.templates import main_container
from harness.command import Command, eventually
from support import write


@pytest.mark.parametrize(("own_ip", "loopback"), [("fd00::7", "::1"), ("10.0.0.7", "127.0.0.1")])
def test_tensorboard_listens_in_the_pods_own_family(own_ip, loopback):
    words = main_container(tensorboard_app(BoardDraft("."), bootstrap.Settings()).template)[
        "command"
    ]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [word.replace("$$", "$").replace("6006", str(port)) for word in words]
    board = Command([*argv, "--load_fast=false"], Path.cwd(), {"OWN_IP": own_ip, "PATH": path})

    def answers():
        with contextlib.suppress(OSError), socket.create_connection((loopback, port), 5):
            return True

    try:
        eventually(answers)
    finally:
        board.kill()


def test_the_by_hand_script_puts_addresses_in_brackets():
    fake = 'case $1$2 in get*) echo "pod fd00::7" ;; exec-i) cat >>"$SENT" ;; esac'
    write("bin/kubectl", f"#!/bin/sh\n{fake}").chmod(0o755)
    bootstrap.write_script(bootstrap.Settings(ps=1, workers=1), "train.sh", ignore)
    env = {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}", "SENT": f"{Path.cwd()}/sent"}
    Command(["./train.sh"], Path.cwd(), env).finish()
    assert "--ps_hosts=[fd00::7]:2222" in Path("sent").read_text()
