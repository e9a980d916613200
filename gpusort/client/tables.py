"""A table of pyarrow, pandas or Polars: how it goes to a service, and how it comes back."""

from collections.abc import Iterator, Mapping
from typing import Any

from gpusort import frames
from gpusort.errors import OptionError
from gpusort.keys import Array
from gpusort.spec import parse_spec


class RoundTrip:
    """A table whose result is to come back as a table, as from `gpusort.sort`."""

    def __init__(self, frame: Any, options: Mapping[str, Any]) -> None:
        spec = parse_spec(options)
        if spec.output == "check" or spec.output_format or spec.compression:
            raise OptionError(
                "With output=check, output_format or compression, the result is no table. "
                "Name a file for it."
            )
        self._frame, self._wants_indices = frame, spec.output == "indices"
        self.table, self.options = frames.as_table(frame, spec), dict(options)
        if frames.gathers_itself(frame) and not self._wants_indices:
            if spec.columns:
                raise OptionError("A data frame comes back whole. Select its columns afterwards.")
            self.options["output"] = "indices"

    @property
    def gets_indices(self) -> bool:
        return self.options.get("output") == "indices"

    def from_indices(self, order: Array) -> Any:
        return order if self._wants_indices else frames.rows_of(self._frame, order)

    def from_stream(self, chunks: Iterator[bytes]) -> Any:
        import pyarrow as pa

        sink = pa.BufferOutputStream()
        for chunk in chunks:
            sink.write(chunk)
        return frames.like(self._frame, pa.ipc.open_stream(sink.getvalue()).read_all())
