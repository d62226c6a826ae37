"""A virtual phone: a real adbd, in a root folder whose shell is mksh and whose commands are toybox's."""

import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import quote

import psutil

from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig_agent.identity import soc_of
from tests.adb_lab.namespace import Namespace
from tests.adb_lab.packages import ADBD, MKSH, TOYBOX, library_path

# The runners need this environment's ExecuTorch, and everything needs the host's C library.
HOST_FOLDERS = ("/usr", "/lib", "/lib64", sys.base_prefix, sys.prefix)

STORAGE = "/data/local/tmp"
BALLAST = f"{STORAGE}/ballast"

DUMPSYS = """
case "$1" in
    battery) echo 'Current Battery Service state:'; echo "$(</vendor/battery)";;
    thermalservice) echo 'Thermal Status: 0';;
    *) echo "Can't find service: $1" >&2;;
esac
"""


class VirtualPhone:
    def __init__(self, root: Path, port: int, packages: Path, network: Namespace, visible: Sequence[Path]) -> None:
        self.serial = f"127.0.0.1:{port}"
        self._root = root
        self._port = port
        self._packages = packages
        self._network = network
        self._visible = sorted({*HOST_FOLDERS, *(str(path) for path in (packages, *visible))})
        self._adbd: Namespace | None = None
        self._disk: Path | None = None
        for folder in ("bin", "data/local/tmp", "dev", "etc", "proc", "system/bin", "tmp", "vendor"):
            self.path(folder).mkdir(parents=True)
        self.path("etc/passwd").write_text("root:x:0:0::/:/bin/sh\n")
        for name in subprocess.check_output([packages / TOYBOX], text=True).split():
            self.path(f"system/bin/{name}").symlink_to(packages / TOYBOX)
        for shell in ("bin/sh", "system/bin/sh"):
            self.path(shell).symlink_to(packages / MKSH)
        self.set_battery()
        self.set_command("dumpsys", DUMPSYS)
        self.set_command("reboot", "echo reboot >>/data/local/tmp/reboots")

    def path(self, on_phone: str) -> Path:
        """Where the host sees one of the phone's files."""
        if self._disk and on_phone.startswith(STORAGE):
            return self._disk / on_phone.removeprefix(STORAGE).lstrip("/")
        return self._root / on_phone.lstrip("/")

    def mount_disk(self, size_mb: int) -> None:
        """Before it boots."""
        self._disk = self._network.mount_disk(self.path(STORAGE), size_mb)

    def fill_disk(self) -> None:
        assert self._disk, "it would fill the host's"
        with suppress(OSError), self.path(BALLAST).open("ab", buffering=0) as ballast:
            while True:
                ballast.write(bytes(2**20))

    def free_disk(self) -> None:
        self.path(BALLAST).unlink()

    def set_battery(self, percent: int = 80, temperature_c: float = 29.0) -> None:
        new = self.path("vendor/battery.new")
        new.write_text(f"  level: {percent}\n  temperature: {round(10 * temperature_c)}\n")
        new.replace(self.path("vendor/battery"))

    def set_command(self, name: str, script: str) -> None:
        path = self.path(f"system/bin/{name}")
        path.unlink(missing_ok=True)
        path.write_text(f"#!/system/bin/sh\n{script}\n")
        path.chmod(0o755)

    def spoil_maths(self, *functions: str) -> None:
        """Gives the phone a C library in which these functions of one float are wrong, and so are its CPU kernels."""
        source = "".join(f'extern "C" float {name}(float x) {{ return -x; }}\n' for name in functions)
        command = ["g++", "-shared", "-fPIC", "-fno-builtin", "-o", str(self.path("vendor/libm.so")), "-x", "c++", "-"]
        subprocess.run(command, input=source, text=True, check=True)
        self.path("etc/ld.so.preload").write_text("/vendor/libm.so\n")

    def set_properties(self, properties: Mapping[str, str]) -> None:
        cases = "".join(f"{quote(name)}) echo {quote(value)};;\n" for name, value in properties.items())
        self.set_command("getprop", f'case "$1" in\n{cases}*) echo;;\nesac')

    def set_soc(self, soc: str) -> None:
        android = {"ro.build.version.release": "15", "ro.build.fingerprint": "virtual/1", "sys.boot_completed": "1"}
        self.set_properties({"ro.soc.model": soc, "ro.product.model": "Virtual"} | android)
        # The phone's libQnnHtp.so asks for the stub and skel of this arch, as QNN does for the chip's.
        self.path("vendor/htp_arch").write_text(str(HTP_ARCH_BY_SOC.get(soc_of(soc, "") or "", 0)))

    def boot(self) -> None:
        self._adbd = Namespace(
            self._root.with_suffix(".log"),
            self._network,
            root=str(self._root),
            visible=self._visible,
            command=[str(self._packages / ADBD)],
            env={
                "ADBD_PORT": str(self._port),
                "LD_LIBRARY_PATH": library_path(self._packages),
                "PATH": "/system/bin",
            },
            address=self._port,
        )

    def kill(self) -> None:
        """End adbd and all that it started. The phone's files stay."""
        if self._adbd:
            self._adbd.close()
            self._adbd = None

    def freeze(self) -> None:
        """Stop adbd, which the server goes on listing as online."""
        for process in self._processes("adbd"):
            process.suspend()

    def thaw(self) -> None:
        for process in self._processes("adbd"):
            process.resume()

    def is_running(self, name: str) -> bool:
        return bool(self._processes(name))

    def _processes(self, name: str) -> list[psutil.Process]:
        found = []
        for process in self._adbd.processes() if self._adbd else ():
            with suppress(psutil.NoSuchProcess):
                if process.name() == name and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found
