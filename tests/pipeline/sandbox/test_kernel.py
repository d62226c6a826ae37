import os
import select
from io import FileIO

from hexrig_pipeline.sandbox.kernel import open_memory_file, open_process


def test_descriptors_need_none_of_the_functions_that_condas_python_lacks(monkeypatch):
    for name in ("memfd_create", "pidfd_open"):
        monkeypatch.delattr(os, name, raising=False)
    with FileIO(open_memory_file("held"), "r+") as file, FileIO(open_process(os.getpid())) as process:
        file.write(b"report")
        assert (os.pread(file.fileno(), 9, 0), select.select([process], [], [], 0)[0]) == (b"report", [])
        assert [os.get_inheritable(each.fileno()) for each in (file, process)] == [False, False]
