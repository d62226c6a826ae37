"""A real S3 server on loopback that lasts for one `with` block."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.servers.programs import from_conda_forge
from tests.waiting import wait_for

HOST = "127.0.0.1"
BUCKET = "hexrig"
REGION = "us-east-1"
# The library is given everything, and must look nothing up.
NO_LOOKUPS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CSM_ENABLED": "false",
    "AWS_DEFAULTS_MODE": "standard",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "no_proxy": ",".join(filter(None, [os.environ.get("no_proxy"), HOST])),
}
PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


class SeaweedFS:
    def __init__(self) -> None:
        os.environ.update(NO_LOOKUPS)
        self._program = from_conda_forge("seaweedfs") / "weed"
        self._folder = tempfile.TemporaryDirectory(prefix="hexrig-s3-")
        self._home = Path(self._folder.name)
        self._ports = dict(zip(PORTS, _free_ports(len(PORTS)), strict=True))
        self.endpoint = f"http://{HOST}:{self._ports['s3.port']}"
        self._keys = {"accessKey": secrets.token_hex(8), "secretKey": secrets.token_hex()}
        identity = {"name": "hexrig", "credentials": [self._keys], "actions": ["Admin", "Read", "Write", "List"]}
        (self._home / "s3.json").write_text(json.dumps({"identities": [identity]}))
        session = boto3.Session(*self._keys.values(), region_name=REGION)
        self.client = session.client("s3", endpoint_url=self.endpoint, config=Config(retries={"total_max_attempts": 1}))

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def start(self) -> None:
        options = {"ip": HOST, "ip.bind": HOST, "dir": self._home, "s3.config": self._home / "s3.json"} | self._ports
        options |= {"s3": "true", "s3.port.iceberg": 0, "master.telemetry": "false", "master.peers": "none"}
        options |= {"filer.localSocket": self._home / "filer.sock", "s3.localSocket": self._home / "s3.sock"}
        options |= {"master.volumeSizeLimitMB": 256, "volume.max": 32, "volume.minFreeSpace": "10MiB"}
        command = [str(self._program), "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self._home / "log").open("a") as log:
            self._server = subprocess.Popen(command, cwd=self._home, env={}, stdout=log, stderr=log)
        wait_for(self._stores, "SeaweedFS")

    def kill(self) -> None:
        self._server.kill()
        self._server.wait()

    def __exit__(self, *error: object) -> None:
        self.kill()
        self._folder.cleanup()
        # It has no option for the place of these.
        for port in self._ports.values():
            for left_over in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                left_over.unlink(missing_ok=True)

    def new_settings(self) -> dict[str, str]:
        """Those of a service with a prefix of its own."""
        return {
            "s3_url": f"s3://{BUCKET}/{secrets.token_hex(6)}",
            "s3_endpoint": self.endpoint,
            "s3_region": REGION,
            "s3_access_key": self._keys["accessKey"],
            "s3_secret_key": self._keys["secretKey"],
        }

    def _stores(self) -> bool:
        if self._server.poll() is not None:
            raise RuntimeError(f"SeaweedFS did not start:\n{(self._home / 'log').read_text()[-3000:]}")
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            # It takes one write at once, and holds the next until it has run for 15 seconds.
            for _ in range(2):
                self.client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")
        except (BotoCoreError, ClientError):
            return False
        return True


def _free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]
