"""Strikes a real worker's host at every stage of a cell and of a study, and damages what is stored."""

import random
import re
import signal
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.chaos import host_faults as faults
from tests.chaos.host_scene import STAGES, HostScene, on_small_disks
from tests.damage import DAMAGES

KB = 1024
OTHER_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXCPU)
LIBRARIES = ("libQnnHtp.so", "libQnnSystem.so", "libHtpPrepare.so")


@dataclass(frozen=True)
class Tally:
    faults: int
    found: list[str]

    def problems(self) -> list[str]:
        return self.found

    def __str__(self) -> str:
        return f"{self.faults} faults of a worker's host and of stored files: {len(self.found)} with a wrong answer"


def _strikes(chance: random.Random) -> Iterator["partial[None]"]:
    def coin() -> bool:
        return chance.random() < 0.5

    for stage in STAGES:
        yield partial(faults.kill, stage=stage, number=signal.SIGKILL, plain=True)
        yield partial(faults.kill, stage=stage, number=signal.SIGKILL, plain=False)
        yield partial(faults.kill, stage=stage, number=chance.choice(OTHER_SIGNALS), plain=True)
        yield partial(faults.kill_ancestor, stage=stage, generations=chance.randint(1, 4))
        yield partial(faults.limit_open_files, stage=stage)
        for left_bytes, inodes in ((0, False), (220 * KB, False), (0, True)):
            yield partial(faults.fill_temporary_folder, stage=stage, left_bytes=left_bytes, inodes=inodes, plain=coin())
        yield partial(faults.fill_home, stage=stage, inodes=coin())
        yield partial(faults.remove_sdk_in_use, stage=stage)
        yield from (partial(faults.study, stage=stage, strike=strike) for strike in ("kill", "fill"))
    yield partial(faults.kill, stage=chance.choice(STAGES), number=signal.SIGSTOP, plain=True)
    yield partial(faults.kill_flatc)
    yield partial(faults.fill_cache)
    for left_kb in (0, 220, *(chance.randint(1000, 3000) for _ in range(6))):
        yield partial(faults.leave_little_room, left_bytes=left_kb * KB)
    yield from (partial(faults.write_past_the_limit, files=files) for files in (1, 48))
    for damage, library in zip(DAMAGES, chance.sample(LIBRARIES, len(LIBRARIES)), strict=True):
        yield from (partial(faults.damage_stored_files, damage=damage, fresh=fresh) for fresh in (False, True))
        yield partial(faults.damage_files_before_the_run, damage=damage)
        yield partial(faults.damage_sdk, damage=damage, library=library)


def _name(strike: "partial[None]") -> str:
    details = (f"{name}={getattr(value, '__name__', value)}" for name, value in strike.keywords.items())
    return " ".join((strike.func.__name__.replace("_", " "), *details))


def _problem(strike: Callable[[HostScene], None], scene: HostScene) -> str | None:
    try:
        strike(scene)
    except AssertionError as error:
        traceback.print_exc()
        return str(error)
    return None


def run_campaign(seed: int, folder: Path, only: str = "") -> Tally:
    chance = random.Random(seed)
    strikes = [strike for strike in _strikes(chance) if re.search(only, _name(strike))]
    chance.shuffle(strikes)
    found = []
    with on_small_disks(folder, tmp=128, home=256, cache=2048) as scene:
        scene.check_baseline(scene.gated(), faults.PLAIN_CASE)
        for strike in strikes:
            print(_name(strike), flush=True)
            if (problem := _problem(strike, scene)) is not None:
                found.append(f"{_name(strike)}: {problem}")
    return Tally(len(strikes), found)
