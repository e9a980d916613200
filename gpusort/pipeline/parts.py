"""Which pieces of the result go into which of its files."""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import groupby

from gpusort.formats.base import Writer
from gpusort.formats.output import discarding
from gpusort.pipeline.pieces import Piece
from gpusort.spec import SortSpec


def in_parts(
    pieces: Iterable[Piece], spec: SortSpec, writer: Writer
) -> Iterator[tuple[str, Iterator[Piece]]]:
    """Each part's folder and pieces. A part must be used up before the next is taken."""
    room = cache(partial(_room_for_pieces, writer))  # a writer is ready only with the first piece
    number, folder, rows, size = 0, "", 0, 0
    file_size = writer.file_size()

    def growth(piece: Piece) -> int:
        return file_size.add(piece.data, piece.size) if spec.part_bytes else 0

    def part_of(piece: Piece) -> tuple[int, str]:
        nonlocal number, folder, rows, size, file_size
        is_full, added = rows == spec.part_rows, growth(piece)
        if spec.part_bytes:
            # A part takes one more piece if that brings it nearer to its size.
            is_full = size + added / 2 > room(spec.part_bytes)
        if is_full or piece.folder != folder:
            number, folder, rows, size = number + 1, piece.folder, 0, 0
            file_size = writer.file_size()
            added = growth(piece)
        rows, size = rows + piece.rows, size + added
        return number, folder

    for (_, own_folder), part in groupby(pieces, part_of):
        yield own_folder, part


def _room_for_pieces(writer: Writer, part_bytes: int) -> int:
    """A file's header and footer take the rest."""
    with discarding() as output:
        writer.write(output, ())
        return part_bytes - output.size
