"""The patterns that typed text must fit, each with the words that an error uses in its place."""

ONE_LINE = r"^[^\x00-\x1f\x7f]*$"
TAG = r"^[\w./-]+$"
SCHEDULE_NAME = r"^[a-z0-9][a-z0-9_.-]*$"
BUILD_NAME = r"^[A-Za-z0-9][\w.+-]*$"
SDK_VERSION = r"^[0-9]{1,4}\.[0-9]{1,4}\.[0-9]{1,4}$"
COMMIT = r"^[0-9a-fA-F]{7,64}$"
DIGEST = r"^[0-9a-f]{64}$"
ATEN_OP = r"^aten\.[A-Za-z_]\w*(\.[A-Za-z]\w*)?$"
ANY_OP = r"^\w+\.\w+(\.\w+)?$"
FILLED_LINE = r"^[^\x00-\x1f\x7f]+$"

_WORDS = {
    ONE_LINE: "one line, without tabs or control characters",
    FILLED_LINE: "one line that is not empty, without tabs or control characters",
    TAG: "made of letters, digits, dots, slashes, dashes and underscores",
    SCHEDULE_NAME: "made of letters, digits, dots, dashes and underscores, with a letter or digit first",
    BUILD_NAME: "made of letters, digits, dots, pluses, dashes and underscores, with a letter or digit first",
    SDK_VERSION: "a version such as 2.51.0",
    COMMIT: "a commit's hash of 7 to 64 hexadecimal digits",
    DIGEST: "a SHA-256 of 64 hexadecimal digits in lower case",
    ATEN_OP: "an op's name, such as aten.add.Tensor",
    ANY_OP: "an op's name, such as aten.add or aten.add.Tensor",
}
_SHOWN_CHARS = 60


def complaint(pattern: str, typed: str) -> str:
    """Says what a text that does not fit a pattern must be. It shows a text only where the pattern is no secret's."""
    if pattern not in _WORDS:
        return "it is empty, or has a character that it may not have"
    return f"{typed[:_SHOWN_CHARS]!r} must be {_WORDS[pattern]}"
