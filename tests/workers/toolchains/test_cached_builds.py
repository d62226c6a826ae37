import shutil
from types import SimpleNamespace

import pytest

from hexrig.runtime.cache import FILE_LIST
from hexrig.runtime.transport import blob_of
from hexrig.toolchain import Build
from hexrig_workers.toolchains.builds import interpreter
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
    # As release 0.1.0 left it.
    next(tmp_path.glob(f"cache/builds/*/{FILE_LIST}")).unlink()
    module()
    assert len(installs) == 1
    module().unlink()
    assert (module().read_text(), len(installs)) == ("kept = 1", 2)
