"""Code that runs inside a build's processes. It needs only the standard library, torch and ExecuTorch."""

from pathlib import Path

FOLDER = Path(__file__).parent
"""Every file under it is the pipeline's own, and no part of a user's case."""
