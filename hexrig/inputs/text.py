"""Turns a case file's bytes, and text that was pasted or piped, into plain text."""

from importlib.util import decode_source
from json import detect_encoding


def decode_case_file(data: bytes) -> str:
    """Decodes a case file as Python would, by its coding line, or as the UTF-16 or UTF-32 that Windows saves."""
    encoding = detect_encoding(data)
    return decode_source(data) if encoding.startswith("utf-8") else data.decode(encoding)


def without_mark(text: str) -> str:
    """Drops the byte order mark from text that another program decoded as plain UTF-8."""
    return text.encode(errors="surrogatepass").decode("utf-8-sig", errors="surrogatepass")
