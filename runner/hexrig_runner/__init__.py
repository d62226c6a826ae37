"""Holds the C++ source of hexrig's own runner, and the drivers that say how to use it and ExecuTorch's."""

from pathlib import Path

SOURCE = Path(__file__).with_name("source")
"""The folder of its CMakeLists.txt."""
