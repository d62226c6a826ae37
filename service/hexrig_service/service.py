"""Opens and holds the parts of a running service."""

from dataclasses import dataclass

from hexrig.runtime.settings import Settings
from hexrig.values.sdks import default_build_name
from hexrig_service.queue.wakeups import Dispatcher
from hexrig_service.store.artifacts import ArtifactStore, storage_of
from hexrig_service.store.database import DATABASE_AWAY, Database
from hexrig_service.store.last_uses import LastUses
from hexrig_service.store.storage import StorageAwayError

OUTAGES = (*DATABASE_AWAY, StorageAwayError)
"""The errors after which the same work may well succeed later."""


@dataclass
class Service:
    """What routes and periodic jobs work with: the settings, the database, the artifacts and the workers' wake-ups."""

    settings: Settings
    database: Database
    artifacts: ArtifactStore
    dispatcher: Dispatcher
    default_build: str

    @classmethod
    def open(cls, settings: Settings) -> "Service":
        """Opens a service's home and database, and migrates the database if it is behind."""
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        database = Database.of(settings)
        database.migrate()
        return cls(
            settings=settings,
            database=database,
            artifacts=ArtifactStore(storage_of(settings), LastUses(database)),
            dispatcher=Dispatcher(settings, database),
            default_build=settings.default_build or default_build_name(),
        )

    def problems(self) -> list[str]:
        """Lists what is wrong with the database, the artifacts' storage and the broker."""
        return [problem for part in (self.database, self.artifacts, self.dispatcher) if (problem := part.problem())]

    def close(self) -> None:
        """Stops waking workers, writes the artifacts' last uses, and closes the database's connections."""
        self.dispatcher.close()
        self.artifacts.uses.flush()
        self.database.close()
