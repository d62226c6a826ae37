"""The parts of a running service."""

from dataclasses import dataclass, field

from sqlalchemy import URL

from hexrig.sdks import default_build_name
from hexrig.settings import Settings
from hexrig_service.artifacts import ArtifactStore
from hexrig_service.database import Database
from hexrig_service.dispatch import Dispatcher


@dataclass
class Service:
    settings: Settings
    database: Database
    artifacts: ArtifactStore
    dispatcher: Dispatcher
    default_build: str
    worker_token: str | None = field(default=None, repr=False)
    """For the embedded service's own worker."""

    @classmethod
    def open(cls, settings: Settings, worker_token: str | None = None) -> "Service":
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        sqlite = URL.create("sqlite", database=str(settings.home / "hexrig.db"))
        database = Database(settings.database_url or sqlite)
        database.migrate()
        return cls(
            settings=settings,
            database=database,
            artifacts=ArtifactStore(settings.home / "artifacts"),
            dispatcher=Dispatcher(settings, database),
            default_build=settings.default_build or default_build_name(),
            worker_token=worker_token,
        )

    def close(self) -> None:
        self.dispatcher.close()
        self.database.engine.dispose()
