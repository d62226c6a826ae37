"""What all tables share: their metadata, and the type of a column that holds an enum."""

from enum import StrEnum

from sqlalchemy import Dialect, MetaData, Text, TypeDecorator

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


class EnumText(TypeDecorator[StrEnum]):
    """A text column that is read as an enum. The database holds no list of members, so a new one needs no migration."""

    impl = Text
    cache_ok = True

    def __init__(self, members: type[StrEnum]) -> None:
        super().__init__()
        self.members = members

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        """Gives the member that a stored text names."""
        return None if value is None else self.members(value)
