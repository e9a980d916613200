"""What a device can do with text."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from gpusort.batches import Batch, Lane
from gpusort.devices.buffers import Buffer
from gpusort.keys import Array
from gpusort.text.dialect import Dialect
from gpusort.text.plain import Evidence
from gpusort.text.plain_dates import DateRules
from gpusort.text.templates import Template


class TextPrimitives(ABC):
    """Call them while the device is `working`."""

    # Whether it parses many blocks of text in one go, rather than one after another.
    joins_blocks = False

    @abstractmethod
    def count_bytes(self, text: Buffer, borders: Array, wanted: bytes) -> Array:
        """A row for each span from one border to the next, with the count of each wanted byte."""

    @abstractmethod
    def parse(self, text: Buffer, dialect: Dialect) -> Batch[Buffer] | None:
        """What `dialect.to_batch` makes of whole records. None if the text is faulty or unusual."""

    @abstractmethod
    def unquote(self, tokens: Lane[Buffer], rows: int) -> tuple[Lane[Buffer], int]:
        """What JSON's valid tokens stand for, and the Tokens among them."""

    @abstractmethod
    def read_plain(
        self, cells: Lane[Buffer], rows: int, rules: DateRules
    ) -> tuple[Batch[Buffer], Evidence]:
        """The three lanes of `text.plain.read_plain`: nulls, whole parts and fractions."""

    @abstractmethod
    def read_lines(
        self,
        lines: Lane[Buffer],
        template: Template,
        wanted: Sequence[int],
        *,
        have_fitted: bool = False,
    ) -> Batch[Buffer] | None:
        """The `wanted` columns, each as the two lanes of its kind's type. None unless all the lines
        fit the template, which need not be checked if they `have_fitted` it. A whole text need have
        no offsets.

        Many threads may ask at once, without their turn.
        """
