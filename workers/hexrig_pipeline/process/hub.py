"""Has the worker fetch each file of the Hugging Face Hub before a case reads it, as the sandbox has no network."""

import functools
import importlib.machinery
import inspect
import json
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

FUNCTIONS = {
    "huggingface_hub.file_download": "hf_hub_download",
    "huggingface_hub._snapshot_download": "snapshot_download",
}
NAMING_ARGUMENTS = ("repo_id", "repo_type", "revision", "subfolder", "filename", "allow_patterns", "ignore_patterns")


class Hub:
    """An import hook that wraps the download functions of the Hub's client, if a case imports it.

    Importing the client beforehand would take time that few cases need to spend.
    """

    def __init__(self) -> None:
        self.channel: socket.socket | None = None
        """To the worker, once the batch is confined."""
        self._lock = threading.Lock()

    def find_spec(self, name: str, path: Sequence[str] | None, _: object = None) -> Any:
        """Finds the client's download modules, with a loader that wraps their functions; others get None."""
        spec: Any = name in FUNCTIONS and importlib.machinery.PathFinder.find_spec(name, path)
        if not spec:
            return None
        execute = spec.loader.exec_module

        def execute_and_wrap(module: ModuleType) -> None:
            execute(module)
            setattr(module, FUNCTIONS[name], self._fetching_first(getattr(module, FUNCTIONS[name])))

        spec.loader.exec_module = execute_and_wrap
        return spec

    def _fetching_first(self, read: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(read)
        def fetch_and_read(*args: Any, **kwargs: Any) -> Any:
            if self.channel is None:
                return read(*args, **kwargs)
            given = dict(zip(inspect.signature(read).parameters, args, strict=False)) | kwargs
            wanted = {name: given[name] for name in NAMING_ARGUMENTS if given.get(name)}
            with self._lock:
                self.channel.sendall(b"\nfetch %b\n" % json.dumps(wanted, default=list).encode())
                refusal = json.loads(self.channel.makefile("rb").readline())
            if refusal:
                print(f"[hexrig] {refusal}", file=sys.stderr)
            return read(*args, **kwargs | {"cache_dir": None, "force_download": False})

        return fetch_and_read


hub = Hub()
