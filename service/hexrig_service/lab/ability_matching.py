"""Tells which work a worker or agent can do, from the abilities and the memory that it states."""

from collections.abc import Iterable
from functools import cached_property, partial

from sqlalchemy import ColumnElement, Table, and_, exists, or_, select, true

from hexrig import toolchain
from hexrig.abilities import DIM_ORDER, OWN_RUNNER, SCRIPT, USERS_CODE, all_abilities, needs_of
from hexrig.record import UserRecord
from hexrig.script import MAIN_METHOD
from hexrig.values.memory import spell_memory
from hexrig.work import Holder, Presence
from hexrig_service.lab import builds_and_sdks
from hexrig_service.store.database import Transaction
from hexrig_service.store.schema import batches, cases, cells, observations, recipes, steps

MAX_NAMED = 3
NO_SANDBOX = (
    "has no sandbox for users' code, which needs Linux 5.13 or later with Landlock on"
    " (HEXRIG_SANDBOX=preferred runs such code unconfined)"
)


def needs_text(needs: Iterable[str]) -> str:
    """Spells abilities for the column `needs`, each between spaces so that SQL can look for one."""
    return "".join(f" {need} " for need in sorted(needs))


class Able:
    """What one holder can do. Most lack nothing, and then no query gets a further condition."""

    def __init__(self, tx: Transaction, holder: Holder) -> None:
        self._tx = tx
        self.lacking = all_abilities() - holder.abilities
        self._memory_mb = holder.memory_mb

    @cached_property
    def is_too_small_for_some(self) -> bool:
        """Tells whether any stored case needs more memory than it has."""
        if self._memory_mb is None:
            return False
        return bool(self._tx.value(select(exists().where(cases.c.memory_mb > self._memory_mb))))

    def knows(self, *definitions: UserRecord | None) -> bool:
        """Tells whether it has all that these definitions need."""
        return not self.lacking or self.lacking.isdisjoint(needs_of(*definitions))

    def drives(self, build: toolchain.Build) -> bool:
        """Tells whether an agent knows a build, and can use its runner."""
        return self.knows(build) and not (build.runner == toolchain.OWN_RUNNER and OWN_RUNNER in self.lacking)

    def takes_toolchain(self, build: ColumnElement[str], sdk: ColumnElement[str]) -> ColumnElement[bool]:
        """Gives the condition that it can work with the build and the SDK that these columns name."""
        return build.not_in(self._other_builds) & sdk.not_in(self._other_sdks) if self.lacking else true()

    def takes_cell(self) -> ColumnElement[bool]:
        """Gives the condition that it can compile and run a cell, for a query that joins `cells` and `batches`."""
        if not self.lacking:
            return self.has_room_for_cell()
        return and_(
            self.has_room_for_cell(),
            self.takes_toolchain(batches.c.build, cells.c.sdk),
            ~exists().where(cases.c.id == batches.c.case_id, self._needs_more(cases)).correlate(batches),
            ~exists().where(recipes.c.key == batches.c.recipe, self._needs_more(recipes)).correlate(batches),
            self.takes_program(),
        )

    def has_room_for_cell(self) -> ColumnElement[bool]:
        """Gives the condition that it has the memory for a cell's case, for a query that joins `batches`."""
        if not self.is_too_small_for_some:
            return true()
        return ~exists().where(cases.c.id == batches.c.case_id, cases.c.memory_mb > self._memory_mb).correlate(batches)

    def takes_program(self) -> ColumnElement[bool]:
        """Gives the condition that it can run a cell's program, if it has one yet, for a query that joins `cells`."""
        if not self.lacking:
            return true()
        holds = partial(observations.c.facts.contains, autoescape=True)
        # A field that is None is not stored, and neither is `method` by release 0.1.0.
        signs = {
            DIM_ORDER: holds(f'"{DIM_ORDER}":'),
            SCRIPT: holds('"script":{') | (holds('"method":"') & ~holds(f'"method":"{MAIN_METHOD}"')),
        }
        if self.lacking.isdisjoint(signs):
            return true()
        compile_step = steps.alias()
        return ~exists().where(
            compile_step.c.cell_id == cells.c.id,
            compile_step.c.kind == "compile",
            observations.c.id == compile_step.c.observation_id,
            or_(*(sign for ability, sign in signs.items() if ability in self.lacking)),
        ).correlate(cells)

    def _needs_more(self, table: Table) -> ColumnElement[bool]:
        return or_(*(table.c.needs.contains(needs_text([each]), autoescape=True) for each in sorted(self.lacking)))

    @cached_property
    def _other_builds(self) -> list[str]:
        return [name for name, build in builds_and_sdks.all_builds(self._tx).items() if not self.knows(build)]

    @cached_property
    def _other_sdks(self) -> list[str]:
        return [version for version, sdk in builds_and_sdks.all_sdks(self._tx).items() if not self.knows(sdk)]


def nobody_able(holders: list[Presence]) -> str:
    """Says that none of these workers or agents can do some work, and what each lacks."""
    each_one = "; ".join(f"{holder.name} {_shortcomings(holder)}" for holder in holders[:MAX_NAMED])
    return f"No connected {holders[0].role} can do this work: {each_one}."


def too_large(case: str, needed_mb: int, workers: list[Presence]) -> str | None:
    """Says that a case needs more memory than any of these workers has, or gives None if one may have enough."""
    if not workers or any(each.memory_mb is None or each.memory_mb >= needed_mb for each in workers):
        return None
    most_mb, name = max((each.memory_mb or 0, each.name) for each in workers)
    return (
        f"The case {case} needs {spell_memory(needed_mb)} of memory, and the largest worker, {name},"
        f" has {spell_memory(most_mb)}. Start a worker with more, or test a part of the model."
    )


def _shortcomings(holder: Presence) -> str:
    lacking = all_abilities() - holder.abilities
    found = [NO_SANDBOX] if USERS_CODE in lacking else []
    if unknown := sorted(lacking - {USERS_CODE}):
        # All of them, since the one that the work needs may be any.
        named = ", ".join(unknown)
        found.append(f"runs hexrig {holder.version}, which does not know {named}, and needs an upgrade")
    return " and ".join(found) or f"has only {spell_memory(holder.memory_mb or 0)} of memory"
