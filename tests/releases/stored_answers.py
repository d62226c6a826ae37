"""Reads, writes and compares a stored home's `answers.json`: what its release answered from that home.

The file has `token` (a reader's secret), `answers` (by path) and `pages` (paths that must open). A large one is
stored as `answers.json.xz`.
"""

import hashlib
import io
import json
import lzma
import re
import time
import zipfile
from datetime import datetime
from pathlib import Path

from hexrig.compare.history_rules import turning_points
from hexrig.result import Verdict

HOMES = Path(__file__).with_name("stored_homes")
PLAIN, PACKED = "answers.json", "answers.json.xz"
DAY_S = 86_400
# These follow the clock, or who is there.
PASSING_FIELDS = {"waiting", "next_times"}
# The time of an upgrade report, and the version that wrote a bug report.
PASSING_TEXT = re.compile(r"(Made by hexrig on )[-\d]+ at [:\d]+|(hexrig\W+)\d+\.\d+\.\d+")
# A repro's scripts and report are the present release's own writing. All other files of a repro are stored data.
WRITTEN_ANEW = ("/repro.py", "/phone.sh", "/REPORT.md")
TEXT_SUFFIXES = (".md", ".py", ".sh", ".json", ".txt", ".svg")
# The upgrade report has gained these, as an answer may gain fields. Each of its other lines must be as it was.
GAINED_SECTIONS = re.compile(r'<section id="faults-.*?</section>\n', re.DOTALL)
# Release 0.1.0 counted these on JUnit's root too, which Jenkins' xUnit schema refuses.
SKIPPED_ON_ROOT = re.compile(r'(<testsuites [^>]*) skipped="\d+"')


def read_answers(home):
    packed = home / PACKED
    return json.loads(lzma.decompress(packed.read_bytes()) if packed.exists() else (home / PLAIN).read_bytes())


def write_answers(home, stored):
    (home / PACKED).write_bytes(lzma.compress(f"{json.dumps(stored)}\n".encode()))


def set_clock_a_day_after(bench, jobs):
    """Sets the service's clock by the newest of these jobs, so that its workers and phones are gone on any machine."""
    newest = max(datetime.fromisoformat(job["created_at"]) for job in jobs)
    bench.service.database.clock_offset_s = newest.timestamp() + DAY_S - time.time()


def answer_in(response):
    """Gives a response's body as it is stored: JSON as its value, a zip archive by file name, and the rest as text."""
    assert response.status_code == 200, f"{response.url}: {response.text}"
    match response.headers["Content-Type"].partition(";")[0]:
        case "application/json":
            return response.json()
        case "application/zip":
            with zipfile.ZipFile(io.BytesIO(response.content)) as archive:
                return {name: _text_or_digest(name, archive.read(name)) for name in archive.namelist()}
        case _:
            return _lasting(response.text)


def _text_or_digest(name, content):
    return _lasting(content.decode()) if name.endswith(TEXT_SUFFIXES) else hashlib.sha256(content).hexdigest()


def _lasting(text):
    return PASSING_TEXT.sub(r"\1\2…", GAINED_SECTIONS.sub("", text))


def _without_experiments(answer):
    """Gives a history as its jobs alone tell it. Release 0.1.0 left out what triages had seen, and so misled."""
    if not ("first_bad_sdk" in answer and any(each["is_experiment"] for each in answer["sdks"])):
        return answer
    sdks = [each for each in answer["sdks"] if not each["is_experiment"]]
    first_bad, first_good = turning_points([(each["sdk"], Verdict(each["verdict"])) for each in sdks])
    return answer | {"sdks": sdks, "first_bad_sdk": first_bad, "first_good_sdk": first_good}


def differences(now, then, where):
    """Yields a line for each place where an answer differs from the stored one. An answer may have gained fields."""
    if isinstance(now, dict) and isinstance(then, dict):
        now = _without_experiments(now)
        for key in then:
            if key not in now:
                yield f"{where} has lost {key}"
            elif key not in PASSING_FIELDS and not f"/{key}".endswith(WRITTEN_ANEW):
                yield from differences(now[key], then[key], f"{where} {key}")
    elif isinstance(now, list) and isinstance(then, list):
        if len(now) != len(then):
            yield f"{where} has {len(now)} items, and had {len(then)}"
        for at, (item, stored) in enumerate(zip(now, then, strict=False)):
            yield from differences(item, stored, f"{where} [{at}]")
    elif isinstance(now, str) and isinstance(then, str) and "\n" in then:
        # Below the first line that differs, all may have shifted.
        then = SKIPPED_ON_ROOT.sub(r"\1", then)
        pairs = zip([*now.split("\n"), None], [*then.split("\n"), None], strict=False)
        if changed := next(((line, stored) for line, stored in pairs if line != stored), None):
            yield f"{where} has the line {changed[0]!r} in the place of {changed[1]!r}"
    elif now != then:
        yield f"{where} is {now!r}, and was {then!r}"
