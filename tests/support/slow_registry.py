"""slow_registry.py ARCHIVE: serves one image to the lab's nodes, slowly or at the second try."""

import hashlib
import http.server
import json
import sys
import tarfile
import time

PREFIX = "application/vnd.oci.image"
blobs, first_asked = {}, {}


def describe(kind, content):
    digest = "sha256:" + hashlib.sha256(content).hexdigest()
    blobs[digest] = content
    return {"mediaType": f"{PREFIX}.{kind}", "digest": digest, "size": len(content)}


with tarfile.open(sys.argv[1]) as archive:
    config, layer = (archive.extractfile(name).read() for name in ("config.json", "layer.tar"))
image = {
    "schemaVersion": 2,
    "mediaType": f"{PREFIX}.manifest.v1+json",
    "config": describe("config.v1+json", config),
    "layers": [describe("layer.v1.tar", layer)],
}
top = describe("manifest.v1+json", json.dumps(image).encode())


class Registry(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.split("/")[2]
        if name not in ("slow", "flaky"):
            self.send_error(404)
            return b""
        if (
            name == "flaky"
            and time.monotonic() - first_asked.setdefault(name, time.monotonic()) < 3
        ):
            self.send_error(503)
            return b""
        if name == "slow" and self.command == "HEAD":
            time.sleep(9)
        wanted = self.path.partition("?")[0].rpartition("/")[2]
        digest = wanted if wanted in blobs else top["digest"]
        self.send_response(200)
        self.send_header("Content-Type", top["mediaType"])
        self.send_header("Docker-Content-Digest", digest)
        self.send_header("Content-Length", str(len(blobs[digest])))
        self.end_headers()
        return blobs[digest]

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


with http.server.ThreadingHTTPServer(("10.200.0.1", 5000), Registry) as server:
    print("listening", flush=True)
    server.serve_forever()
