"""Registers an engineer's own SDK folder or build, and waits for the pair's proof."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hexrig.client import Client
from hexrig.errors import InputError, unknown_value
from hexrig.exit_status import ExitStatus, worst
from hexrig.observation import Blob
from hexrig.toolchain import Build, ProofRequest, Sdk, Toolchain, ToolchainState
from hexrig.values.sdks import RELEASE
from hexrig_cli.embedded.connection import connect
from hexrig_cli.jobs.job_arguments import validated
from hexrig_cli.lab import toolchain_files
from hexrig_cli.output.progress import ProgressDisplay, polling_delays
from hexrig_cli.output.terminal import print_table, say

NO_WORKER_TIMEOUT_S = 30
STATUS_BY_STATE = {ToolchainState.READY: ExitStatus.OK, ToolchainState.REFUSED: ExitStatus.BAD_INPUT}


@dataclass(frozen=True)
class BuildArguments:
    """The options that describe an ExecuTorch build, as they were typed."""

    name: str | None = None
    executorch: str | None = None
    python: Path | None = None
    android_build: Path | None = None
    android_commit: str | None = None

    def source(self) -> dict[str, Any] | None:
        """Gives a new build's kind and source, with a default name, or None if the options name no source."""
        if self.executorch and self.python:
            raise InputError("a build comes from --executorch or from --python, not both")
        if self.python:
            return {
                "name": "local",
                "kind": "python",
                "source": str(toolchain_files.interpreter_in(self.python, "--python")),
            }
        if self.executorch and RELEASE.fullmatch(self.executorch):
            return {"name": self.executorch, "kind": "release", "source": self.executorch}
        if self.executorch:
            version = toolchain_files.wheel_version(Path(self.executorch), "--executorch")
            return {"name": f"wheel-{version}", "kind": "wheel", "source": Path(self.executorch).name}
        return None

    def runner_files(self) -> dict[str, Path]:
        """Finds the Android runner's files, if a folder was given for them."""
        if self.android_commit and not self.android_build:
            raise InputError("it names the commit of --android-build, which is not given", "--android-commit")
        return toolchain_files.android_build_files(self.android_build) if self.android_build else {}


def add_toolchain(version: str | None, sdk_root: Path | None, arguments: BuildArguments) -> ExitStatus:
    """Registers an SDK, a build or both, has the pair tried on a tiny model, and gives the exit status."""
    if not (version or sdk_root or arguments.source() or arguments.name or arguments.android_build):
        raise InputError("say what to add: --sdk, --sdk-root, --executorch, --python or --android-build")
    folder = sdk_root and toolchain_files.SdkFolder.at(sdk_root, version)
    arguments.runner_files()

    with connect() as connection:
        client = connection.client
        build_name = add_build(client, arguments)
        if folder:
            version = folder.version
            client.add_sdk(
                Sdk(
                    version=version,
                    root=str(folder.root),
                    android_files=_uploaded(client, folder.android_files),
                )
            )
        request = validated(ProofRequest, {"builds": [build_name], "sdks": [version] if version else []})
        toolchains = proven(client, client.prove(request))
    print_toolchains(toolchains)
    return worst(STATUS_BY_STATE.get(toolchain.state, ExitStatus.LAB_FAILED) for toolchain in toolchains)


def add_build(client: Client, arguments: BuildArguments) -> str:
    """Registers a build, with its uploads, and gives its name. A build that is only named is left as it is."""
    source, runner_files, inventory = arguments.source(), arguments.runner_files(), client.inventory()
    known = {build.name: build for build in inventory.builds}
    name: str = arguments.name or (source["name"] if source else inventory.default_build)
    if source is None and not runner_files:
        return name
    if source is None and name not in known:
        raise InputError(f"{unknown_value('build', name, known)}; a new one needs --executorch or --python", "--build")

    fields = source or dict(known[name])
    if source and source["kind"] == "wheel":
        fields["wheel"] = client.upload(Path(arguments.executorch or ""), "uploads")
    before = known.get(name)
    if arguments.android_build:
        fields["android_files"] = _uploaded(client, runner_files)
        fields["runner_commit"] = arguments.android_commit or toolchain_files.runner_commit(arguments.android_build)
    elif before and (before.source, before.wheel) == (fields["source"], fields.get("wheel")):
        fields |= {"android_files": before.android_files, "runner_commit": before.runner_commit}
    client.add_build(validated(Build, fields | {"name": name}))
    return name


def _uploaded(client: Client, files: Mapping[str, Path]) -> dict[str, Blob]:
    return {name: client.upload(path, "uploads") for name, path in files.items()}


def proven(client: Client, toolchains: list[Toolchain]) -> list[Toolchain]:
    """Waits until workers have tried these toolchains, and gives their new states. It gives up if no worker comes."""
    pairs = {(toolchain.build, toolchain.sdk) for toolchain in toolchains}
    delays_s, served_at = polling_delays(), time.monotonic()
    with ProgressDisplay() as display:
        while any(toolchain.state is ToolchainState.UNPROVEN for toolchain in toolchains):
            time.sleep(next(delays_s))
            toolchains = [each for each in client.toolchains() if (each.build, each.sdk) in pairs]
            display.show_toolchains(toolchains)
            if not any(toolchain.waiting for toolchain in toolchains):
                served_at = time.monotonic()
            elif time.monotonic() - served_at > NO_WORKER_TIMEOUT_S:
                break
    return toolchains


def print_toolchains(toolchains: Sequence[Toolchain]) -> None:
    """Prints a table of toolchains, then the reasons and warnings that go with them."""

    def row(toolchain: Toolchain) -> list[str]:
        facts = toolchain.facts
        executorch = f"{facts.executorch} {(facts.executorch_commit or '')[:10]}" if facts else ""
        return [
            toolchain.build,
            toolchain.sdk,
            toolchain.state,
            executorch,
            (facts and facts.sdk_build_id) or "",
        ]

    print_table(["build", "SDK", "state", "ExecuTorch", "SDK build"], map(row, toolchains))
    for note in dict.fromkeys(note for each in toolchains for note in (each.reason or each.waiting, each.warning)):
        if note:
            say(f"\n{note}")
