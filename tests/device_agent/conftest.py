from tests.adb_lab.fixtures import *  # noqa: F403
