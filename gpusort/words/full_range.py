"""The steps for integers that use the full range of their type, as hashes and random ids do.

A glance at a few of them shows that no codec could narrow their words. So no device has to wait
for the others' surveys, and its own survey needs no pass to itself.
"""

from gpusort.devices import Device, DeviceGroup, WordRun
from gpusort.keys import Codec, Survey
from gpusort.words.ends import Source, no_tick
from gpusort.words.plan import Request
from gpusort.words.steps import MergeSort

_GLANCE_ROWS = 2**11


def uses_full_range(group: DeviceGroup, source: Source, request: Request) -> bool:
    key_type, device = source.key_type, group.devices[0]
    is_long = source.rows >= max(_GLANCE_ROWS, group.tuning.least_rows_to_glance)
    if not is_long or request.segment_rows or key_type.dtype.kind not in "iu":
        return False
    with device.active():
        glance = device.survey(source.load(device, 0, _GLANCE_ROWS, no_tick), key_type, None)()
    codec = Codec.fit(key_type, glance, source.rows, descending=False, indices=False)
    return codec.width == key_type.width


class FullRangeSort(MergeSort):
    def make_runs(self) -> tuple[Codec, list[WordRun]]:
        codec = self.choose_codec(Survey.of_any(self.source.key_type))

        def make_run(i: int, device: Device) -> WordRun:
            bits, numbering = self.load(i, device), self.numbering(i, codec)
            if codec.is_identity:
                self.surveys[i], run = device.survey_and_sort(bits, codec, numbering)
                return run
            self.surveys[i], run = device.survey_and_encode(bits, codec, self.first_row(i), None)
            del bits
            return device.sort(run, codec.width, numbering)

        return codec, self.each("runs", make_run, barrier=False)
