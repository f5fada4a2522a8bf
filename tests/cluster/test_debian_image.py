from support.clusters import image
from support.tour import take_tour


def test_an_image_with_dash_and_gnu_tools(space):
    take_tour(space, image("2.17"))
    space.run("up", "--no-run", "--image", image("2.17"), "--ps", 1, "--workers", 1)
    tools = space.sh("ps-0", "readlink /bin/sh; tar --version")
    assert "dash" in tools and "GNU tar" in tools
