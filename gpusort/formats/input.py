"""An input file."""

import os
from pathlib import Path
from typing import NamedTuple

from gpusort.errors import InputError
from gpusort.keys import Array
from gpusort.parallel import spans

_MOST_AT_ONCE = 2**30  # Linux reads just under 2 GiB in a call


class Input(NamedTuple):
    path: Path
    name: str  # what messages call the file

    def read_into(self, position: int, chunk: Array) -> None:
        """Any thread may call it. The file is open only meanwhile, since there may be thousands."""
        data, descriptor = chunk.view("u1"), os.open(self.path, os.O_RDONLY)
        try:
            for span in spans(data.size, _MOST_AT_ONCE):
                if (
                    os.preadv(descriptor, [data[span].data], position + span.start)
                    < data[span].size
                ):
                    raise InputError(
                        f"{self.name!r} was truncated while it was being read. "
                        "Sort it again once nothing else writes to it."
                    )
        finally:
            os.close(descriptor)
