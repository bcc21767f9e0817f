"""From a text file's bytes to UTF-8."""

import logging

from bs4.dammit import EncodingDetector, UnicodeDammit

from graphwright.base.errors import InputError
from graphwright.base.wording import quoted
from graphwright.tables.notes import Notes

logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it would print what the error below says better


def as_utf8(raw: bytes, name: str, encoding: str | None, notes: Notes) -> bytes:
    """Return the text in UTF-8, with Unix line ends. A byte-order mark decides the encoding, then ``encoding``."""
    text = _in_encoding(raw, name, encoding) if encoding else _detected(raw, name, notes)
    if text is None or text.count("\0", 0, 1_000) > 2:
        raise InputError(
            f"{name} does not look like text. Save it as CSV, Parquet or xlsx under the matching extension, "
            "or name its encoding, such as --encoding utf-16-le."
        )
    return (text or "\n").replace("\r\n", "\n").replace("\r", "\n").encode(errors="replace")


def _in_encoding(raw: bytes, name: str, encoding: str) -> str:
    raw, marked = EncodingDetector.strip_byte_order_mark(raw)
    encoding = marked or encoding
    try:
        return raw.decode(encoding)
    except LookupError:
        raise InputError(f"--encoding {quoted(encoding)} is unknown. Try cp1252 or shift_jis.") from None
    except UnicodeDecodeError as error:
        line = len((raw[: error.start].decode(encoding, errors="replace") + "x").splitlines())
        raise InputError(
            f"{name}, line {line}: the byte 0x{raw[error.start]:02X} is not {encoding.upper()}. "
            "Correct that line, or pass the file's true --encoding."
        ) from None


def _detected(raw: bytes, name: str, notes: Notes) -> str | None:
    decoded = UnicodeDammit(raw or b"\n", user_encodings=["utf-8", "cp1252"])
    if not (used := decoded.original_encoding or "utf-8").startswith("utf"):
        notes.add(f"{name} was read as {used}. If its letters look wrong, pass --encoding.")
    return None if decoded.contains_replacement_characters else decoded.unicode_markup or ""
