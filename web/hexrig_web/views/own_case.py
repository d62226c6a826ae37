"""The part of the form for a job in which a user brings a case: a case file, or op cases in YAML or JSON."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from yaml import safe_dump

from hexrig.case import Case, OpCase, SourceCase
from hexrig.errors import InputError
from hexrig.inputs.documents import parse_document
from hexrig.inputs.text import decode_case_file

MAX_FILE_BYTES = 256 * 2**10
"""Its text must fit into a form, where a byte may take three."""
KINDS = {".py": "python", ".yaml": "yaml", ".yml": "yaml", ".json": "json"}


class OwnCase(BaseModel):
    """The fields that hold a user's case, as they were typed."""

    source: str = ""
    source_id: str = "my-case"
    source_kind: Literal["python", "yaml", "json"] = "python"

    @classmethod
    def of_file(cls, name: str, data: bytes) -> "OwnCase":
        """Fills the fields in from a file that was chosen."""
        path = Path(name)
        if (kind := KINDS.get(path.suffix.lower())) is None:
            raise InputError(f"{name} is no .py, .yaml or .json file; `hexrig run` uploads models and their files")
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{name} is over {MAX_FILE_BYTES // 2**10} kB; submit it with `hexrig run`")
        try:
            text = decode_case_file(data)
        except (SyntaxError, UnicodeDecodeError) as error:
            raise InputError(f"{name} is not plain text in UTF-8; save it so") from error
        return cls(source=text, source_id=path.stem, source_kind=kind)

    @classmethod
    def of_case(cls, case: Case) -> "OwnCase":
        """Fills the fields in from a stored case, to be edited."""
        if isinstance(case, SourceCase):
            return cls(source=case.source, source_id=case.id)
        if not isinstance(case, OpCase):
            raise InputError("an uploaded model cannot be edited here; submit it again with `hexrig run`")
        return cls(source=as_yaml(case), source_id=case.id, source_kind="yaml")

    def entries(self, like: Case | None) -> list[Any]:
        """Gives the entries for a job's cases. An edited case file keeps the files and expectation of `like`."""
        if not self.source.strip():
            return []
        if self.source_kind == "python":
            kept = {"files": like.files, "expect": like.expect} if isinstance(like, SourceCase) else {}
            return [{"id": self.source_id.strip(), "source": self.source, **kept}]
        document = parse_document(self.source.encode(), Path(f"the text.{self.source_kind}"))
        found = document.get("cases", document) if isinstance(document, dict) else document
        return found if isinstance(found, list) else [found]


def as_yaml(case: Case) -> str:
    """Writes a case's fields as people would."""
    fields = case.model_dump(mode="json", exclude_defaults=True)
    return safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True)
