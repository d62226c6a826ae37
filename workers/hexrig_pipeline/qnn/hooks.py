"""Wraps internals of ExecuTorch to watch a lowering, and keeps track of the facts that it could not get that way."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

from torch.fx.passes.infra.pass_base import PassBase

from hexrig_pipeline.messages.observations import WatchedFact
from hexrig_pipeline.qnn import backend

# For each fact: the function that shows it, and what a result lacks without it.
HOOKS: dict[WatchedFact, tuple[str, str]] = {
    "graph": ("QnnPartitioner.partition", "the lowered graph"),
    "refusals": ("QnnOperatorSupport.is_node_supported", "why nodes stay on the CPU"),
    "builders": ("preprocessing.get_node_visitors", "all the builders that ran"),
    "passes": ("PassBase.__call__", "which passes changed the graph"),
    "schematics": ("QnnManager.Compile", "what the HTP fused"),
}


class Hooks:
    """The hooks of one lowering. One that is missing, is never called, or fails loses its fact and nothing else."""

    def __init__(self) -> None:
        self.lost: dict[WatchedFact, str] = {}
        self._called: set[WatchedFact] = set()

    @contextmanager
    def attached(self, **watchers: Callable[..., Any]) -> Iterator[None]:
        """Has each fact's watcher called in the place of its function, which it is given first, for the block."""
        with ExitStack() as stack:
            for fact in (fact for fact in HOOKS if fact in watchers):
                path, _, name = HOOKS[fact][0].rpartition(".")
                owner = PassBase if path == PassBase.__name__ else backend.find(path)
                if original := getattr(owner, name, None):
                    stack.enter_context(patch.object(owner, name, self._through(fact, watchers[fact], original)))
                else:
                    self.lost[fact] = "is missing"
            yield

    def _through(self, fact: WatchedFact, watcher: Callable[..., Any], original: Any) -> Callable[..., Any]:
        def watched(*arguments: Any, **keywords: Any) -> Any:
            self._called.add(fact)
            return watcher(original, *arguments, **keywords)

        return watched

    @contextmanager
    def reading(self, fact: WatchedFact) -> Iterator[None]:
        """Guards a watcher's own code, whose exception must not become the cell's."""
        try:
            yield
        except (AttributeError, LookupError, StopIteration, TypeError, ValueError) as error:
            self.lost[fact] = f"has changed ({type(error).__name__}: {error})"

    def expect(self, *facts: WatchedFact) -> None:
        """Counts each of these facts as lost if its hook has not been called by now."""
        for fact in (fact for fact in facts if fact not in self._called):
            self.lost.setdefault(fact, "was never called")

    def warnings(self) -> list[str]:
        """Words a warning for each lost fact."""
        return [
            f"hexrig can't tell {HOOKS[fact][1]}: this ExecuTorch's {HOOKS[fact][0].rpartition('.')[2]} {why}."
            for fact, why in self.lost.items()
        ]
