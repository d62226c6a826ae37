import shutil
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest

from hexrig.runtime.transport import blob_of
from hexrig.toolchain import Build
from hexrig_workers.toolchains.builds import interpreter
from hexrig_workers.toolchains.records import has_recorded_files
from tests.archives import wheel

pytestmark = pytest.mark.real


def test_half_deleted_build_is_installed_again_and_a_whole_one_is_not(tmp_path):
    (path := tmp_path / "executorch-1.7.0-py3-none-any.whl").write_bytes(wheel({"executorch/exir.py": "kept = 1"}))
    build, installs = Build(name="mine", kind="wheel", source=path.name, wheel=blob_of(path)), []
    service = SimpleNamespace(download=lambda _, target: shutil.copy(path, target))

    def module():
        python = interpreter(build, tmp_path / "cache", service, installs.append)
        return next(python.parents[1].glob("lib/*/site-packages")) / "executorch/exir.py"

    assert module() == module()
    assert len(installs) == 1
    module().unlink()
    assert (module().read_text(), len(installs)) == ("kept = 1", 2)


def test_real_environment_has_its_recorded_files_and_an_empty_folder_has_none(tmp_path):
    assert has_recorded_files(Path(sysconfig.get_path("purelib")), by_content=False)
    assert not has_recorded_files(tmp_path, by_content=False)
