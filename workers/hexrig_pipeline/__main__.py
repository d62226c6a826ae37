"""The pipeline's entry point: `warm FD` starts the warm process, and `confined PLAN COMMAND…` a sandboxed command.

`opinfo FILE` writes PyTorch's OpInfo samples as op cases, and `backend-tests FILE SDK [TEST…]` lists the backend's
own tests. It is run as a file, by an interpreter in which hexrig may not be installed.
"""

import importlib.util
import sys
from pathlib import Path

# Loading the package by its path keeps hexrig's own site-packages out of the build's sight.
_spec = importlib.util.spec_from_file_location("hexrig_pipeline", Path(__file__).with_name("__init__.py"))
assert _spec
assert _spec.loader
sys.modules[_spec.name] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[_spec.name])

if sys.argv[1] == "confined":
    importlib.import_module("hexrig_pipeline.sandbox.launch").launch(*sys.argv[2:])
elif sys.argv[1] == "opinfo":
    importlib.import_module("hexrig_pipeline.hunting.opinfo").write_cases(sys.argv[2])
elif sys.argv[1] == "backend-tests":
    importlib.import_module("hexrig_pipeline.backend_tests.listing").write_listing(*sys.argv[2:])
else:
    importlib.import_module("hexrig_pipeline.warm").serve(control_fd=int(sys.argv[2]))
