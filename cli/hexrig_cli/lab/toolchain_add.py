"""Registers an engineer's own SDK, build or runner, and waits for the pair's proof."""

import time
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hexrig.client import Client
from hexrig.errors import InputError, unknown_value
from hexrig.exit_status import ExitStatus, worst
from hexrig.observation import Blob
from hexrig.toolchain import Build, ProofRequest, Sdk, Toolchain, ToolchainState
from hexrig.values.sdks import RELEASE, bare_version
from hexrig_cli.embedded.connection import connect
from hexrig_cli.jobs.job_arguments import validated
from hexrig_cli.lab import sdk_archives, toolchain_files
from hexrig_cli.lab.binaries import check_for_phones
from hexrig_cli.lab.checkouts import Checkout
from hexrig_cli.lab.runner_build import RunnerBuild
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
        if self.executorch and RELEASE.fullmatch(release := bare_version(self.executorch)):
            return {"name": release, "kind": "release", "source": release}
        if self.executorch:
            version = toolchain_files.wheel_version(Path(self.executorch), "--executorch")
            return {"name": f"wheel-{version}", "kind": "wheel", "source": Path(self.executorch).name}
        return None

    def runner_files(self) -> dict[str, Path]:
        """Finds the Android runner's files, if a folder was given for them."""
        if self.android_commit and not self.android_build:
            raise InputError("it names the commit of --android-build, which is not given", "--android-commit")
        return toolchain_files.android_build_files(self.android_build) if self.android_build else {}


@dataclass(frozen=True)
class SdkArguments:
    """The options that describe an SDK, as they were typed."""

    version: str | None = None
    root: str | None = None
    android_libraries: str | None = None
    unpack_to: Path | None = None

    def folder(self) -> toolchain_files.SdkFolder | None:
        """Finds the full SDK, if one was given, after unpacking it if need be."""
        if self.root and self.android_libraries:
            raise InputError("Android libraries come from --sdk-root or from --android-libraries, not both")
        if self.root is None:
            return None
        return toolchain_files.SdkFolder.at(sdk_archives.sdk_folder(self.root, self.unpack_to), self.version)


def add_toolchain(sdk: SdkArguments, arguments: BuildArguments) -> ExitStatus:
    """Registers an SDK, a build or both, has the pair tried on a tiny model, and gives the exit status."""
    names_build = arguments.source() or arguments.name or arguments.android_build
    if not (sdk.version or sdk.root or sdk.android_libraries or names_build):
        options = "--sdk, --sdk-root, --android-libraries, --executorch, --python or --android-build"
        raise InputError(f"say what to add: {options}")
    _warn(check_for_phones(arguments.runner_files(), "--android-build"))
    folder = sdk.folder()

    with ExitStack() as stack:
        libraries = folder.android_files if folder else {}
        if sdk.android_libraries:
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            libraries = sdk_archives.runtime_libraries(sdk.android_libraries, scratch)
        _warn(check_for_phones(libraries, "--sdk-root" if folder else "--android-libraries"))

        client = stack.enter_context(connect()).client
        added = _sdk_to_add(client, sdk, folder)
        build_name = add_build(client, arguments)
        if added:
            client.add_sdk(added.model_copy(update={"android_files": _uploaded(client, libraries)}))
        version = added.version if added else sdk.version
        request = validated(ProofRequest, {"builds": [build_name], "sdks": [version] if version else []})
        toolchains = proven(client, client.prove(request))
    print_toolchains(toolchains)
    return worst(STATUS_BY_STATE.get(toolchain.state, ExitStatus.LAB_FAILED) for toolchain in toolchains)


def _sdk_to_add(client: Client, sdk: SdkArguments, folder: toolchain_files.SdkFolder | None) -> Sdk | None:
    """Gives the SDK that is to get the Android libraries: a new folder, or a known SDK, which stays where it is."""
    if folder:
        return Sdk(version=folder.version, root=str(folder.root))
    if not sdk.android_libraries:
        return None
    roots = {known.version: known.root for known in client.inventory().sdks}
    version, warning = toolchain_files.sdk_for_runtime(sdk.android_libraries, sdk.version, roots)
    _warn(warning)
    return Sdk(version=version, root=roots[version])


def _warn(warning: str | None) -> None:
    if warning:
        say(warning, "yellow", stderr=True)


def add_built_runner(build: RunnerBuild, name: str | None) -> ExitStatus:
    """Builds hexrig's runner for Android, and registers it with a known build as `add_toolchain` does."""
    build.check()
    # The build takes long, so a wrong name, address or token must show first.
    with connect() as connection:
        known = [each.name for each in connection.client.inventory().builds]
    if name and _as_known(name, known) not in known:
        raise InputError(f"{unknown_value('build', name, known)}; `hexrig toolchain add` adds one", "--build")
    commit = Checkout(build.checkout).commit()
    build.run()
    say(f"The runner is in {build.result}, which `hexrig toolchain add --android-build` also takes.", stderr=True)
    return add_toolchain(SdkArguments(), BuildArguments(name, android_build=build.result, android_commit=commit))


def add_build(client: Client, arguments: BuildArguments) -> str:
    """Registers a build, with its uploads, and gives its name. A build that is only named is left as it is."""
    source, runner_files, inventory = arguments.source(), arguments.runner_files(), client.inventory()
    known = {build.name: build for build in inventory.builds}
    name: str = arguments.name or (source["name"] if source else inventory.default_build)
    name = name if source else _as_known(name, known)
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


def _as_known(name: str, known: Collection[str]) -> str:
    """Takes v1.6.0 for the known build 1.6.0, unless a build has that very name."""
    return bare if name not in known and (bare := bare_version(name)) in known else name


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
    notes = [note for each in toolchains for note in (each.reason or each.waiting, each.warning)]
    notes += [f"{each.build} takes the plain path. {each.why_plain}" for each in toolchains if each.why_plain]
    for note in dict.fromkeys(notes):
        if note:
            say(f"\n{note}")
