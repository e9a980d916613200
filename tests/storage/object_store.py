"""A real S3 server on loopback, and folders that look alike there and on disk."""

import json
import random
import socket
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import httpx
import s3fs
from processes import eventually, program

from gpusort.storage.s3 import new_client

KEY, SECRET = "tests", "not-a-secret"
UNLISTING = "unlisting"  # the key of a role that may read and write objects, but not list them


class S3(NamedTuple):
    files: Any
    endpoint: str
    variables: dict[str, str]


class Folder(NamedTuple):
    files: Any
    url: str

    def __truediv__(self, name):
        return f"{self.url}/{name}"

    def put(self, name, data):
        self.files.pipe_file(self / name, data)
        return self / name

    def contents(self):
        root = self.url.removeprefix("s3://") + "/"
        return {own.removeprefix(root): self.files.cat_file(own) for own in self.files.find(root)}


def use_in_this_process(monkeypatch, endpoint, key=KEY):
    client = _client_for(endpoint, key)
    monkeypatch.setattr("gpusort.storage.s3._client", lambda _: client)


@cache
def _client_for(endpoint, key):
    return new_client(
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id=key,
        aws_secret_access_key=SECRET,
    )


def connect(endpoint):
    return s3fs.S3FileSystem(
        key=KEY,
        secret=SECRET,
        endpoint_url=endpoint,
        use_listings_cache=False,
        client_kwargs={"region_name": "us-east-1"},
    )


def start_s3(processes):
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
        for key, actions in {KEY: ["Admin"], UNLISTING: ["Read", "Write"]}.items()
    ]
    users = processes.folder / "users.json"
    users.write_text(json.dumps({"identities": identities}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    settings = dict(zip(names, _quiet_ports(), strict=False)) | {
        "dir": processes.folder,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.peers": "none",  # so it waits for no election
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 50,
        "volume.minFreeSpace": "100MiB",
        "s3.config": users,
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
    }
    flags = (f"-{name}={value}" for name, value in settings.items())
    server = processes.start(
        program("weed"), "-logtostderr=false", "-logdir=.", "server", "-s3", *flags
    )
    processes.callback(server.kill)  # it would take ten seconds to stop
    endpoint = f"http://127.0.0.1:{settings['s3.port']}"
    eventually(lambda: httpx.get(endpoint, trust_env=False).status_code)
    files = connect(endpoint)
    files.mkdir("lake")
    files.pipe_file("lake/ready", b"!" * 9_999)
    variables = {"ENDPOINT_URL": endpoint, "ACCESS_KEY_ID": KEY, "SECRET_ACCESS_KEY": SECRET}
    return S3(files, endpoint, {f"AWS_{name}": value for name, value in variables.items()})


def _quiet_ports():
    """Below those that the kernel hands out, since the server takes seconds to bind them all."""
    for port in random.SystemRandom().sample(range(20_000, 32_000), 100):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port
