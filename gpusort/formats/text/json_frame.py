"""What lies round the elements of JSON arrays. The result is laid out as the first that has any."""

from collections.abc import Sequence

from gpusort.formats.text.blocks import Block
from gpusort.formats.text.files import TextFile
from gpusort.text.dialect import Dialect, Frame, State
from gpusort.text.json_array import after_spaces

_SPACES = b" \t\r\n"
_WINDOW_BYTES = 2**12


def without_outer_spaces(file: TextFile) -> TextFile:
    start = _first_filled(file, file.start)
    lines = file.read(file.start, start).tobytes().count(b"\n")
    return file._replace(start=start, stop=_last_filled(file, file.stop), first_line=1 + lines)


def array_frame(dialect: Dialect, files: Sequence[TextFile], blocks: Sequence[Block]) -> Frame:
    """`files` still have their outer spaces."""
    mark = dialect.frame.top
    by_start = {(block.file.source, block.start): block for block in blocks}
    for file in files:
        if (block := by_start.get((file.source, _first_filled(file, file.start)))) is None:
            continue
        first, closing = _first_filled(file, block.start + 1), block.file.stop - 1
        if first < closing:
            top = file.read(file.start, first).tobytes()
            bottom = file.read(_last_filled(file, closing), file.stop).tobytes()
            return Frame(mark + top, _between(dialect, block), bottom)
    return Frame(mark + files[0].read(files[0].start, files[0].stop).tobytes(), b",")


def _between(dialect: Dialect, block: Block) -> bytes:
    """The first comma, with the spaces round it. If there is one, it lies in the first block."""
    file = block.file
    if not (ends := dialect.record_ends(file.read(block.start, block.stop), State())).size:
        return b","
    after = block.start + int(ends[0])
    return file.read(_last_filled(file, after - 1), _first_filled(file, after)).tobytes()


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
