import subprocess
import sys
from pathlib import Path

from hexrig_runner import SOURCE


def test_cpp_is_formatted():
    files = [*SOURCE.glob("*.cpp"), *SOURCE.glob("*.h")]
    command = [Path(sys.executable).with_name("clang-format"), "--dry-run", "--Werror", *files]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr, len(files) > 1) == (0, "", True)
