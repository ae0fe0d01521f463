"""Runs SeaweedFS on loopback, as an S3 server for the tests and benchmarks."""

import json
import shutil
import socket
import subprocess
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from cassandra_server import HOST, wait_until

INSTALLED = Path(__file__).resolve().parents[1] / "build/s3/bin"
MISSING = "the S3 server needs SeaweedFS's weed on the PATH, or micromamba and `make build/s3`"
BUCKET, KEY, SECRET = "data", "dummy", "dummy-secret"


def find_program() -> str | None:
    return shutil.which("weed", path=INSTALLED) or shutil.which("weed")


def environment(port: int) -> dict[str, str]:
    """With these, a client asks nobody else for credentials or a region."""
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


class S3Server:
    """It has one bucket, which anybody may read. Its data and log are in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        services = [f"{name}.port" for name in ("master", "volume", "filer", "s3")]
        with ExitStack() as held:
            self._ports = {
                name: held.enter_context(socket.create_server((HOST, 0))).getsockname()[1]
                for name in (*services, *(f"{service}.grpc" for service in services))
            }
        self.port: int = self._ports["s3.port"]

    def __enter__(self) -> Self:
        owner = {"accessKey": KEY, "secretKey": SECRET}
        identities = [
            {
                "name": "owner",
                "credentials": [owner],
                "actions": ["Admin", "Read", "Write", "List"],
            },
            {"name": "anonymous", "actions": ["Read"]},
        ]
        (self._folder / "s3.json").write_text(json.dumps({"identities": identities}))
        options = self._ports | {
            "ip": HOST,
            "ip.bind": HOST,
            "dir": self._folder,
            "s3": "true",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.socket",
            "filer.localSocket": "filer.socket",
            "master.telemetry": "false",
            "master.peers": "none",
            "volume.max": 100,
        }
        log = self._folder / "log"
        with log.open("w") as output:
            self._child = subprocess.Popen(
                [str(find_program()), "server", *(f"-{k}={v}" for k, v in options.items())],
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        if not wait_until(self._takes_objects, 120):
            self.__exit__()
            raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-3000:]}")
        return self

    def __exit__(self, *exception: object) -> None:
        self._child.kill()
        self._child.wait()

    def _takes_objects(self) -> bool:
        """Writing through the filer also makes the bucket."""
        address = f"http://{HOST}:{self._ports['filer.port']}/buckets/{BUCKET}/.ready"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError):
            direct.open(urllib.request.Request(address, b"ready", method="PUT"), timeout=10).close()
            socket.create_connection((HOST, self.port)).close()
            return True
        return False
