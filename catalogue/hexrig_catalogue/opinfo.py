"""Makes op cases of the samples in the installed PyTorch's OpInfo database. They are read from it, never copied.

Only torch can list them, so the pipeline does that in a process of its own, once for each version.
"""

import sys
from importlib import metadata
from pathlib import Path

from pydantic import TypeAdapter

from hexrig.case import OpCase
from hexrig.errors import InputError
from hexrig.record import digest_of
from hexrig_catalogue.listings import cached_listing, pipeline_folder

PREFIX = "opinfo/"
FILE = "cases.json"
NEEDS_TORCH = "the OpInfo cases need torch and expecttest beside the service, as hexrig's `worker` extra has them"


def opinfo_cases() -> list[OpCase]:
    """Gives some samples of each entry, as op cases. The first call takes about half a minute."""
    try:
        version = metadata.version("torch")
    except metadata.PackageNotFoundError as error:
        raise InputError(NEEDS_TORCH) from error
    code = digest_of([path.read_text(encoding="utf-8") for path in sorted(pipeline_folder().glob("hunting/*.py"))])
    file = Path("opinfo", f"{version}-{code[:12]}", FILE)
    listing = cached_listing(Path(sys.executable), ["opinfo"], file, f"{NEEDS_TORCH}; reading them")
    return TypeAdapter(list[OpCase]).validate_json(listing)
