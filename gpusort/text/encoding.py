"""Text in another encoding is sorted as UTF-8, and must come back from it byte for byte."""

import codecs
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain

from gpusort.errors import InputError
from gpusort.keys import Array

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


def exact_codec(encoding: str | None, head: bytes, name: str) -> str | None:
    """One that treats a byte-order mark as a character, so that it comes back once, on top."""
    if encoding is None:
        _refuse_wide_text(head, name)
        return None
    codec = codecs.lookup(encoding).name.removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        return f"{codec}-be" if head.startswith("\ufeff".encode(f"{codec}-be")) else f"{codec}-le"
    return codec


def as_utf8(chunks: Iterable[bytes], codec: str, encoding: str, name: str) -> Iterator[bytes]:
    decoder, encoder = codecs.getincrementaldecoder(codec)(), codecs.getincrementalencoder(codec)()
    line, given, regained = 1, 0, 0
    unfaithful = InputError(
        f"{name!r} would not come back byte for byte through {encoding}. Convert it to UTF-8."
    )
    for chunk in chain(filter(None, chunks), [b""]):
        try:
            text = decoder.decode(chunk, final=not chunk)
            regained = zlib.crc32(encoder.encode(text, final=not chunk), regained)
            utf8 = text.encode()
        except UnicodeDecodeError as error:
            line += error.object[: error.start].decode(codec, "replace").count("\n")
            raise InputError(
                f"{name!r}, line {line} is not {encoding} ({error.reason}). Check encoding."
            ) from None
        except UnicodeError:
            raise unfaithful from None
        line, given = line + text.count("\n"), zlib.crc32(chunk, given)
        yield utf8
    if regained != given:
        raise unfaithful


def from_utf8(data: Array | bytes, codec: str | None) -> Array | bytes:
    """For whole characters."""
    return codecs.decode(bytes(data), "utf-8").encode(codec) if codec else data


def _refuse_wide_text(head: bytes, name: str) -> None:
    zeros = sorted((head[0::2].count(0), head[1::2].count(0))) if 0 in head else [0, 0]
    is_every_other_zero = len(head) >= 8 and zeros[0] == 0 and zeros[1] > 0.4 * len(head)
    if head.startswith(_WIDE_MARKS) or is_every_other_zero:
        raise InputError(f"{name!r} looks like UTF-16 or UTF-32. Say which, as in encoding=utf-16.")
