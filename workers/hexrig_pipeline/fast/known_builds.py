"""Lists the ExecuTorch sources for which sharing a lowering between targets is known to be sound.

Before adding a fingerprint, read what in that source depends on the SoC or the SDK (docs/speed.md has
the list for those here), and run the differential test with it.
"""

import hashlib
from functools import cache
from pathlib import Path

import executorch.version
import torch

AUDITED_FOLDERS = ("backends/qualcomm", "backends/transforms", "exir")
# The fingerprint of each audited source, and the torch that goes with it.
AUDITED_FINGERPRINTS = {
    # ExecuTorch 1.6.0
    "fcf0b5f28fd638e220005a66bc1358c0c5c800d1d7947112ee9661937f7fafc0": "2.15.0",
}


@cache
def is_audited() -> bool:
    """Tells whether this ExecuTorch and torch are a listed pair, and so may take the fast path."""
    torch_version = AUDITED_FINGERPRINTS.get(source_fingerprint(Path(executorch.version.__file__).parent))
    return torch_version == torch.__version__.partition("+")[0]


def source_fingerprint(package: Path) -> str:
    """Hashes the Python files of ExecuTorch on which the fast path depends."""
    digest = hashlib.sha256()
    for path in sorted(path for folder in AUDITED_FOLDERS for path in (package / folder).rglob("*.py")):
        digest.update(f"{path.relative_to(package)}\0".encode() + path.read_bytes())
    return digest.hexdigest()
