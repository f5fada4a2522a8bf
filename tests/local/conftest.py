import pytest

from harness.command import BOOTSTRAP, Command


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """The records of two real runs, in one runs folder."""
    folder = tmp_path_factory.mktemp("trained")

    def up(*words):
        job = [*BOOTSTRAP, "up", "--local", "--json", "--ps", 1, *words]
        return Command(job, folder, {}).finish().json

    return up("--label", 'v1 "$HOME" \\', "--workers", 1), up(
        "--label", "sync", "--", "--sync_replicas"
    )
