import pytest

from hexrig.inputs.text import decode_case_file, without_mark

SOURCE = "NAME = 'Größe'\n"
DECLARED = f"# -*- coding: latin-1 -*-\n{SOURCE}"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((SOURCE, encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
        (DECLARED, "latin-1"),
        (DECLARED, "utf-16"),
        (f"{SOURCE}\nopen(NAME, encoding='latin-1')\n", "utf-8"),
    ],
)
def test_case_file_is_decoded_as_it_was_saved(text, encoding):
    assert decode_case_file(text.encode(encoding)) == text


def test_case_file_in_a_code_page_that_it_does_not_name_is_not_guessed_at():
    with pytest.raises(SyntaxError):
        decode_case_file(SOURCE.encode("cp1252"))


def test_only_a_leading_mark_is_dropped():
    assert without_mark("\ufeffa\ufeff\ud800é") == "a\ufeff\ud800é"
