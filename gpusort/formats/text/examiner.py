"""Batches whose keys' cells a device has examined, before their types are known.

Those of the pass that chooses the types stay on their devices while there is room, and are else
read again.
"""

from collections.abc import Iterator, Sequence

from gpusort.batches import Batch
from gpusort.formats.base import Share
from gpusort.formats.text.blocks import Block
from gpusort.formats.text.keys import KeyLanes, TextKey
from gpusort.formats.text.parser import ParsedBlocks, Parser
from gpusort.memory.store import Store
from gpusort.memory.tiers import Stored


class Examiner:
    """Its batches have the records, the KeyLanes of each key, and then the surplus."""

    def __init__(self, parser: Parser, keys: Sequence[TextKey], store: Store) -> None:
        self.parser, self.keys, self._store = parser, keys, store
        self._cached: dict[int, list[tuple[Sequence[Block], Stored]]] = {}  # by share

    def first_pass(self, share: Share) -> Iterator[ParsedBlocks]:
        """The keys gather their evidence from these batches."""
        return self._examine(share, is_first=True)

    def cached_first_pass(self, share: Share) -> Iterator[ParsedBlocks]:
        """The same, and a later pass has them without reading, if all of the share's fit."""
        cached: list[tuple[Sequence[Block], Stored]] | None = []
        for examined in self.first_pass(share):
            if cached is not None and (stored := self._store.cache(examined.batch, share.device)):
                cached.append((examined.blocks, stored))
            else:
                for _, stored in cached or ():
                    self._store.release(stored)
                cached = None
            yield examined
            del examined
        if cached:
            self._cached[share.number] = cached

    def later_pass(self, share: Share, *, is_last: bool) -> Iterator[ParsedBlocks]:
        cached = self._cached.get(share.number, [])
        is_whole = bool(cached) and all(stored.pool for _, stored in cached)
        parsed = [ParsedBlocks(blocks, stored.batch) for blocks, stored in cached if is_whole]
        if is_last:
            for _, stored in cached:
                self._store.release(stored)
        while parsed:
            yield parsed.pop(0)
        if not is_whole:
            yield from self._examine(share, is_first=False)

    def _examine(self, share: Share, *, is_first: bool) -> Iterator[ParsedBlocks]:
        for blocks, parsed in self.parser.parse(share):
            lanes = list(parsed.lanes[:1])
            for number, key in enumerate(self.keys):
                cells = KeyLanes(*parsed.lanes[1 + 2 * number : 3 + 2 * number])
                with share.device.working("parse"):
                    cells, evidence = key.examine(cells, parsed.rows, share.device)
                if is_first:
                    key.gather(cells, evidence, parsed.rows, blocks[0].first_id, share)
                lanes += cells
                del cells
            lanes += parsed.lanes[1 + 2 * len(self.keys) :] or [None]
            yield ParsedBlocks(blocks, Batch(parsed.rows, lanes))
            del parsed, lanes
