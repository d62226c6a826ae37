"""Stores the builds and SDKs that jobs can name, and tells which of their files a phone needs."""

from sqlalchemy import insert, select, update

from hexrig.errors import InputError, unknown_value
from hexrig.observation import Blob
from hexrig.record import digest_of
from hexrig.reports.phone_setup import ADD_FULL_SDK, ADD_LIBRARIES
from hexrig.toolchain import Build, Inventory, Sdk, sdk_android_files
from hexrig.values.sdks import RELEASE, SDK_WHEELS, bare_version, version_order
from hexrig.values.socs import HTP_ARCH_BY_SOC
from hexrig_service.lab.phone_health import Kit
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import builds, sdks


def all_builds(tx: Transaction) -> dict[str, Build]:
    """Gives the stored builds, by name."""
    return {row.name: Build.model_validate_json(row.definition) for row in tx.all(select(builds))}


def all_sdks(tx: Transaction) -> dict[str, Sdk]:
    """Gives the SDKs by version, oldest first. An added folder outranks the wheel of its version."""
    added = {row.version: Sdk.model_validate_json(row.definition) for row in tx.all(select(sdks))}
    known = {version: Sdk(version=version) for version in SDK_WHEELS} | added
    return {version: known[version] for version in sorted(known, key=version_order)}


def build_named(tx: Transaction, name: str) -> Build:
    """Gives the build of this name, or raises InputError.

    A release needs no adding: its version is its name. So is v1.6.0, unless a build was added under that very name.
    """
    if definition := tx.value(select(builds.c.definition).where(builds.c.name == name)):
        return Build.model_validate_json(definition)
    if not RELEASE.fullmatch(release := bare_version(name)):
        advice = "a release's version such as 1.6.0 also names a build, and `hexrig toolchain add` adds others"
        raise InputError(f"{unknown_value('build', name, all_builds(tx))}; {advice}")
    # Under its bare name, a release may have been given an Android runner.
    return Build(name=name, kind="release", source=name) if release == name else build_named(tx, release)


def put_build(tx: Transaction, build: Build) -> bool:
    """Stores a build under its name, and tells whether it replaced one in more than its Android runner."""
    if RELEASE.fullmatch(build.name) and (build.kind, build.source) != ("release", build.name):
        raise InputError(f"{build.name} is the name of an ExecuTorch release; choose another", "name")
    if build.kind == "release" and not RELEASE.fullmatch(build.source):
        raise InputError(f"{build.source!r} is not a release's version, such as 1.6.0", "source")
    values = {"name": build.name, "kind": build.kind, "definition": build.model_dump_json()}
    before = tx.value(select(builds.c.definition).where(builds.c.name == build.name))
    tx.run(
        update(builds).where(builds.c.name == build.name).values(values) if before else insert(builds).values(values)
    )
    runner = {"android_files": build.android_files, "runner_commit": build.runner_commit}
    return bool(before) and Build.model_validate_json(before).model_copy(update=runner) != build


def owner_of(tx: Transaction, build: str) -> str | None:
    """Gives the name of the token that may replace a build, besides an admin's."""
    owner: str | None = tx.value(select(builds.c.owner).where(builds.c.name == build))
    return owner


def set_owner(tx: Transaction, build: str, owner: str | None) -> None:
    """Names the token that may replace a build. With None, only an admin's may."""
    tx.run(update(builds).where(builds.c.name == build).values(owner=owner))


def put_sdk(tx: Transaction, sdk: Sdk) -> bool:
    """Stores an SDK under its version, and tells whether workers now find it in another place."""
    if sdk.root is None and sdk.version not in SDK_WHEELS:
        raise InputError(f"there is no wheel of SDK {sdk.version}, so its folder is needed", "root")
    before = all_sdks(tx).get(sdk.version)
    values = {"version": sdk.version, "definition": sdk.model_dump_json()}
    if not tx.run(update(sdks).where(sdks.c.version == sdk.version).values(values)).rowcount:
        tx.run(insert(sdks).values(values))
    return before is not None and before.root != sdk.root


def inventory(tx: Transaction, default_build: str) -> Inventory:
    """Lists the builds and SDKs that a job can name, with the default build first."""
    named = {default_build: build_named(tx, default_build)} | all_builds(tx)
    return Inventory(default_build=default_build, builds=list(named.values()), sdks=list(all_sdks(tx).values()))


def android_files(build: Build, sdk: Sdk, soc: str) -> dict[str, Blob]:
    """Gives the runner and libraries for a phone with this SoC. Some may be missing; see `missing_android_files`."""
    names = sdk_android_files(HTP_ARCH_BY_SOC[soc])
    return build.android_files | {name: sdk.android_files[name] for name in names if name in sdk.android_files}


def kit(build: Build, sdk: Sdk, soc: str) -> Kit:
    """Identifies a toolchain as a phone with this SoC gets it, by the digests of its Android files."""
    files = {name: blob.digest for name, blob in android_files(build, sdk, soc).items()}
    return Kit(build.name, sdk.version, digest_of([build.name, sdk.version, files]))


def missing_android_files(build: Build, sdk: Sdk, soc: str) -> list[str]:
    """Lists the files that a toolchain lacks to run on a phone with this SoC, as messages that say how to add them."""
    reasons = []
    if build.runner is None:
        commands = f"`hexrig toolchain build-runner --build {build.name}`, or add one with"
        commands += f" `hexrig toolchain add --build {build.name} --android-build DIR`"
        reasons.append(f"The build {build.name} has no Android runner: build one with {commands}.")
    if missing := [name for name in sdk_android_files(HTP_ARCH_BY_SOC[soc]) if name not in sdk.android_files]:
        lacks = f"lacks {', '.join(missing)}" if sdk.android_files else "has no Android libraries"
        advice = f"add a full SDK with {ADD_FULL_SDK}, or only its libraries with {ADD_LIBRARIES}"
        reasons.append(f"SDK {sdk.version} {lacks}: {advice}.")
    return reasons
