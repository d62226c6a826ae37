"""Attaches one virtual SM8650 to the service at HEXRIG_URL, until it is stopped. HEXRIG_TOKEN is an admin's.

For that time, the default build and the SDKs in this machine's cache have Android files that work only on that phone.
"""

import logging
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from hexrig.client import Client
from hexrig.errors import HexrigError, InputError
from hexrig.exit_status import ExitStatus
from hexrig.observation import Blob
from hexrig.runtime.logs import log_to_stderr
from hexrig.runtime.settings import Settings, load_settings
from hexrig.runtime.transport import blob_of
from hexrig.runtime.work_client import WorkClient
from hexrig.toolchain import BACKEND, Build, Sdk
from hexrig.values.sdks import SDK_WHEELS
from hexrig_agent.adb import AdbServer
from hexrig_agent.agent import run_agent
from hexrig_cli.admin.parts import AGENT_PATIENCE_S
from hexrig_cli.embedded.serving import stop_on_signals
from hexrig_cli.lab.toolchain_files import SdkFolder, android_build_files
from hexrig_workers.toolchains.sdks import fetch_sdk, wheels_folder
from tests.adb_lab.android import make_android_build, make_full_sdk
from tests.adb_lab.fixtures import SDK_VERSION
from tests.adb_lab.lab import AdbLab

AGENT = "virtual-phone"
SOC = "SM8650"
# A virtual phone's are the same placeholders on every machine, and so tell its files from real ones.
PLACEHOLDERS = {Build: BACKEND, Sdk: "libQnnHtpPrepare.so"}

log = logging.getLogger(__name__)


def _listed(client: Client) -> dict[str, Build | Sdk]:
    inventory = client.inventory()
    return {"": inventory.builds[0]} | {sdk.version: sdk for sdk in inventory.sdks}


def _has_real_files(part: Build | Sdk, files: Mapping[str, Path]) -> bool:
    name = PLACEHOLDERS[type(part)]
    return bool(part.android_files) and part.android_files.get(name) != blob_of(files[name])


def _give(client: Client, part: Build | Sdk, files: dict[str, Blob]) -> None:
    changed = part.model_copy(update={"android_files": files})
    if isinstance(changed, Build):
        client.add_build(changed)
    else:
        client.add_sdk(changed)


@contextmanager
def lent(client: Client, files: Mapping[str, Mapping[str, Path]]) -> Iterator[None]:
    """Gives the service Android files for the block: each SDK's by its version, and the default build's under "".

    It refuses a service that has real Android files, since its phones would be given these.
    """
    listed = _listed(client)
    for key, paths in files.items():
        if _has_real_files(listed[key], paths):
            what = f"SDK {key}" if key else "the default build"
            raise InputError(f"{what} has Android files for real phones; use a service of its own", "HEXRIG_URL")
    try:
        for key, paths in files.items():
            _give(client, listed[key], {name: client.upload(path, "uploads") for name, path in paths.items()})
        yield
    finally:
        try:
            for key, part in _listed(client).items():
                if key in files and part.android_files and not _has_real_files(part, files[key]):
                    _give(client, part, {})
        except HexrigError as error:
            log.warning("the virtual phone's Android files stay registered until others replace them: %s", error)


def serve(settings: Settings) -> None:
    if not (settings.url and settings.token):
        raise InputError("set HEXRIG_URL to the service's address, and HEXRIG_TOKEN to an admin's token")
    stop = stop_on_signals()
    with ExitStack() as stack:
        client = stack.enter_context(Client(settings.url, settings.token, patience_s=0))
        client.inventory()
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="virtual-phone-")))
        print("Preparing the runner and the SDK. The first time takes a few minutes.", flush=True)
        at_hand = [
            each for each in SDK_WHEELS if each == SDK_VERSION or (wheels_folder(settings.cache) / each).is_dir()
        ]
        wheels = {version: fetch_sdk(version, settings.cache) for version in at_hand}
        files = {"": android_build_files(make_android_build(folder / "build"))}
        for version, wheel in wheels.items():
            files[version] = SdkFolder.at(make_full_sdk(folder / version, wheel, version), version).android_files
        lab = stack.enter_context(AdbLab(settings.cache))
        phone = lab.add_phone(SOC, visible=list(wheels.values()))
        stack.enter_context(lent(client, files))
        print(f"The virtual {SOC} {phone.serial} has the SDKs {', '.join(wheels)}. Ctrl-C stops it.")
        print(f"Try: hexrig run op/mul/same-shape --run-on device --soc {SOC}", flush=True)
        work = stack.enter_context(WorkClient(settings.url, settings.token, AGENT_PATIENCE_S))
        server = AdbServer(lab.host, lab.port, settings.adb_patience_s)
        run_agent(work, AGENT, settings.model_copy(update={"home": folder}), server, [phone.serial], stop)


def main() -> ExitStatus:
    try:
        settings = load_settings()
        log_to_stderr(settings.log_format, settings.log_level)
        logging.getLogger("hexrig_agent").setLevel(logging.INFO)
        serve(settings)
    except HexrigError as error:
        print(f"error: {error}", file=sys.stderr)
        return ExitStatus.BAD_INPUT if isinstance(error, InputError) else ExitStatus.LAB_FAILED
    return ExitStatus.OK


if __name__ == "__main__":
    sys.exit(main())
