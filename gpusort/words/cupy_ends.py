"""CuPy arrays as the ends of a sort: read and written where they lie, wherever a device can."""

import cupy

from gpusort.devices import Buffer, Device
from gpusort.devices.cuda.context import CudaContext
from gpusort.keys import DType, KeyType, unsigned
from gpusort.words.ends import Sink, Tick
from gpusort.words.plan import out_of_memory


class CupySource:
    def __init__(self, array: cupy.ndarray, key_type: KeyType) -> None:
        """Call it with the array's GPU current."""
        self.key_type = key_type
        self.rows: int = array.size
        self._array = cupy.ascontiguousarray(array)
        # On any of its streams, the caller may still be filling the array, or be reading an
        # earlier result that it has dropped, and whose memory is ours again.
        cupy.cuda.runtime.deviceSynchronize()

    def load(self, device: Device, start: int, stop: int, tick: Tick) -> Buffer:
        assert isinstance(device, CudaContext)
        if self._array.device.id == device.gpu.index:
            return Buffer(
                device, self._array.data, self.key_type.bits, stop - start, start, borrowed=True
            )
        bits = device.allocate(stop - start, self.key_type.bits)
        device.transfer(self._array[start:stop], device.view(bits))
        return bits


class CupySink(Sink):
    """Collects the result on `gpu`, as `array`."""

    def __init__(self, gpu: cupy.cuda.Device, rows: int, dtype: DType, devices: list[Device]):
        self._dtype, self._bits, self.array = dtype, None, None
        # A lone device hands over its own buffer, which saves one the size of the result.
        lone = devices[0] if len(devices) == 1 else None
        if not (isinstance(lone, CudaContext) and lone.gpu.index == gpu.id):
            try:
                with gpu:
                    self._bits = cupy.empty(rows, unsigned(dtype.itemsize))
            except MemoryError:
                raise out_of_memory(rows) from None
            self.array = self._bits.view(dtype)

    def window(self, device: Device, start: int, stop: int) -> Buffer | None:
        assert isinstance(device, CudaContext)
        if self._bits is None or self._bits.device.id != device.gpu.index:
            return None
        return Buffer(device, self._bits.data, self._bits.dtype, stop - start, start)

    def store(self, device: Device, start: int, share: Buffer, tick: Tick) -> None:
        assert isinstance(device, CudaContext)
        if self._bits is None:
            self.array = device.lend(share, self._dtype)
        else:
            device.transfer(device.view(share), self._bits[start : start + share.size])
            device.synchronize()
