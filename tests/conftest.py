import gc
import os

import pytest
from hypothesis import settings

from tests.adb_lab.fixtures import *  # noqa: F403
from tests.end_to_end.fixtures import *  # noqa: F403
from tests.service.fixtures import *  # noqa: F403

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# A developer's own service and home must never be touched. The cache is shared on purpose.
for name in [name for name in os.environ if name.startswith("HEXRIG_") and name != "HEXRIG_CACHE"]:
    del os.environ[name]


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HEXRIG_HOME", str(tmp_path / "home"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share something slow to start go to one process."""
    # All that has been imported lives for ever, so no collection need look through it.
    gc.freeze()
    for item in items:
        shared = [name for name in ("lab", "browser") if name in item.fixturenames]
        if shared or any(each[-1].scope == "module" for each in item._fixtureinfo.name2fixturedefs.values()):
            item.add_marker(pytest.mark.xdist_group("lab" if shared else item.path.stem))
