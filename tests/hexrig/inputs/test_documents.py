import pytest

from hexrig.errors import InputError
from hexrig.inputs.documents import read_as_typed, read_document

FILES = [
    ("a.yaml", "name: Größe\nsdks: [2.50]\nlimit: 1e-5\npool:\n"),
    ("a.json", '{"name": "Größe", "sdks": [2.50],\n"limit": 1e-5, "pool": null}'),
]
ALIASES = "- &a0 [1]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(("name", "text"), FILES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_stay_text_only_where_that_is_asked_for(tmp_path, name, text, encoding):
    (path := tmp_path / name).write_text(text, encoding, newline="\r\n")
    assert read_document(path, ("sdks", "pool")) == {"name": "Größe", "sdks": ["2.50"], "limit": 1e-5, "pool": None}
    assert read_as_typed(path) == {"name": "Größe", "sdks": ["2.50"], "limit": "1e-5", "pool": None}


@pytest.mark.parametrize("read", [read_document, read_as_typed])
@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "- a: 1\n  a: 2\n", "is malformed: a is given twice at line 2"),
        ("a.json", '[{"a": 1, "a": 2}]', "is malformed: a is given twice"),
        ("a.json", "[" * 5000, "is nested too deeply"),
        ("a.yaml", ALIASES, "more than 1,000,000 values"),
    ],
    ids=["yaml-twice", "json-twice", "deep", "aliases"],
)
def test_both_ways_of_reading_refuse_alike(tmp_path, read, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path / name)
