"""What lies round the elements of JSON arrays. The result is laid out as the first that has any."""

from collections.abc import Sequence

from gpusort.formats.portion import Portion, pooled
from gpusort.formats.text.files import TextFile
from gpusort.formats.text.stretches import next_break
from gpusort.text.dialect import Dialect, Frame, State
from gpusort.text.json_array import after_spaces

_SPACES = b" \t\r\n"
_WINDOW_BYTES, _SCANNED_BYTES = 2**12, 2**16


def without_outer_spaces(file: TextFile) -> TextFile:
    start = _first_filled(file, file.start)
    lines = file.read(file.start, start).tobytes().count(b"\n")
    return file._replace(start=start, stop=_last_filled(file, file.stop), first_line=1 + lines)


def array_frame(dialect: Dialect, files: Sequence[TextFile], portion: Portion | None) -> Frame:
    """`files` still have their outer spaces."""
    mark, own = dialect.frame.top, None
    for file in files:
        first = _first_filled(file, _first_filled(file, file.start) + 1)
        if first < (closing := _last_filled(file, file.stop) - 1):
            top = file.read(file.start, first).tobytes()
            bottom = file.read(_last_filled(file, closing), file.stop).tobytes()
            own = Frame(mark + top, _between(dialect, file), bottom)
            break
    if found := next(filter(None, pooled(portion, "frame", own, Frame | None)), None):
        return found
    empty = b"".join(file.read(file.start, file.stop).tobytes() for file in files[:1])
    return Frame(mark + empty, b",")


def _between(dialect: Dialect, file: TextFile) -> bytes:
    """The first comma, with the spaces round it."""
    start, state = file.start, State()
    while start < file.stop:
        stop = next_break(dialect, file, start + _SCANNED_BYTES)
        if (ends := dialect.record_ends(data := file.read(start, stop), state)).size:
            after = start + int(ends[0])
            return file.read(_last_filled(file, after - 1), _first_filled(file, after)).tobytes()
        start, state = stop, dialect.scan(data)(state)
    return b","


def _first_filled(file: TextFile, position: int) -> int:
    """The first byte from here on that is no space."""
    while position < file.stop:
        window = file.read(position, position + _WINDOW_BYTES)
        position += (spaces := after_spaces(window, 0, window.size))
        if spaces < window.size:
            break
    return position


def _last_filled(file: TextFile, position: int) -> int:
    """After the last byte before this one that is no space."""
    while position > file.start:
        start = max(file.start, position - _WINDOW_BYTES)
        position = start + len(file.read(start, position).tobytes().rstrip(_SPACES))
        if position > start:
            break
    return position
