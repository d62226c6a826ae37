"""Makes op cases of the samples in the installed PyTorch's OpInfo database. They are read from it, never copied.

Only torch can list them, so the pipeline does that in a process of its own, once for each version.
"""

import subprocess
import sys
from importlib import metadata
from importlib.resources import files
from pathlib import Path

from pydantic import TypeAdapter

from hexrig.case import OpCase
from hexrig.errors import InputError
from hexrig.record import digest_of
from hexrig.runtime.cache import cached
from hexrig.runtime.settings import load_settings

PREFIX = "opinfo/"
FILE = "cases.json"
NEEDS_TORCH = "the OpInfo cases need torch and expecttest beside the service, as hexrig's `worker` extra has them"


def opinfo_cases() -> list[OpCase]:
    """Gives some samples of each entry, as op cases. The first call takes about half a minute."""
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError as error:
        raise InputError(NEEDS_TORCH) from error
    pipeline = Path(str(files("hexrig_pipeline")))
    code = digest_of([path.read_text(encoding="utf-8") for path in sorted(pipeline.glob("hunting/*.py"))])

    def write_into(folder: Path) -> None:
        command = [sys.executable, "-I", str(pipeline / "__main__.py"), "opinfo", str(folder / FILE)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, cwd=folder)
        if done.returncode:
            last_line = done.stderr.strip().rpartition("\n")[2]
            raise InputError(f"{NEEDS_TORCH}; reading them ended with: {last_line or done.returncode}")

    entry = cached(load_settings().cache / "opinfo" / f"{version}-{code[:12]}", write_into)
    return TypeAdapter(list[OpCase]).validate_json((entry / FILE).read_bytes())
