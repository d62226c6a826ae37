"""A daemon in a PID and mount namespace of its own, which ends with the test process at the latest."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import psutil

INIT = Path(__file__).with_name("namespace_init.py")


class Namespace:
    def __init__(self, log: Path, network: "Namespace | None" = None, **plan: Any) -> None:
        """Without a `network` to join, it gets a new one, which has only loopback."""
        if network:
            join = [
                "nsenter",
                f"--target={network._process.pid}",
                "--user",
                "--net",
                "--mount",
                "--preserve-credentials",
            ]
            command = [*join, "unshare"]
        else:
            command = ["unshare", "--user", "--map-root-user", "--net"]
        plan["host_network"] = Path("/proc/self/ns/net").stat().st_ino
        command += ["--mount", "--pid", "--fork", "--kill-child", sys.executable, "-I", "-S", str(INIT)]
        with log.open("ab") as errors:
            self._process = subprocess.Popen(
                [*command, json.dumps(plan)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        assert self._process.stdout
        if not self._process.stdout.readline():
            self.close()
            advice = "" if network else "It needs user namespaces; docs/contributing.md says how to allow them.\n"
            raise RuntimeError(f"the adb lab could not start {log.stem}:\n{log.read_text()}{advice}")

    def mount_disk(self, folder: Path, size_mb: int) -> Path:
        """Mount a small disk for all that join this namespace later, and return where the host sees it."""
        enter = ["nsenter", f"--target={self._process.pid}", "--user", "--mount", "--preserve-credentials"]
        subprocess.run([*enter, "mount", "-n", "-t", "tmpfs", "-o", f"size={size_mb}m", "tmpfs", folder], check=True)
        return Path(f"/proc/{self._process.pid}/root{folder}")

    def processes(self) -> list[psutil.Process]:
        return psutil.Process(self._process.pid).children(recursive=True)

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()
