"""The forms in which reports are served."""

from typing import Literal, NamedTuple

JobFormat = Literal["json", "junit", "csv", "markdown"]
ComparisonFormat = Literal["json", "csv", "markdown", "html"]


class FileType(NamedTuple):
    """The media type and the file suffix of a report's format."""

    media_type: str
    suffix: str


FILE_TYPES = {
    "json": FileType("application/json", "json"),
    "junit": FileType("application/xml", "xml"),
    "csv": FileType("text/csv", "csv"),
    "markdown": FileType("text/markdown", "md"),
    "html": FileType("text/html", "html"),
}
