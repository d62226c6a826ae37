"""Holds the C++ source of hexrig's own runner, which is built for each phone's ExecuTorch."""

from pathlib import Path

SOURCE = Path(__file__).with_name("source")
"""The folder of its CMakeLists.txt."""
