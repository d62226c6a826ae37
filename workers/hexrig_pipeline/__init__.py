"""Loads, quantizes, compiles and runs cases, inside the processes of an ExecuTorch build.

It needs only the standard library, torch and ExecuTorch, so that it runs in anyone's source build.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
"""Every file under it is the pipeline's own, and no part of a user's case."""
