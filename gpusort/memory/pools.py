"""The memory of the host and of each device, and how a job shares it out."""

from dataclasses import dataclass

from gpusort.devices import DeviceGroup

_CODE_BYTES = 8 * 2**20  # the pages of Arrow's libraries that a first job touches
_UNFRAGMENTED = 0.9  # of a device's free memory
ENOUGH_FOR_TASKS = 2**33  # larger runs would save next to nothing
_ROW_BYTES = 128  # on a device, for each row, while the rounds of the ranking sort it


def weight(rows: int, size: int) -> int:
    """The memory that rows of this size take on a device while they are sorted and gathered."""
    return 2 * size + _ROW_BYTES * rows


@dataclass(eq=False)
class Pool:
    """One memory. Part of it is granted to tasks, and the rest holds batches that wait."""

    option: str  # that sets its limit
    limit: int  # which a task may reach if it runs alone
    capacity: int
    for_tasks: int = 0
    granted: int = 0
    waiting: int = 0

    @property
    def room_to_wait(self) -> int:
        return self.capacity - max(self.for_tasks, self.granted) - self.waiting

    def divide(self, size: int, *, is_one_run: bool) -> None:
        """For runs of this size in all. Where they cannot stay, longer ones are worth more."""
        self.for_tasks = self.capacity * 7 // 8 if size > self.capacity else self.capacity // 2
        if not is_one_run:
            self.for_tasks = min(self.for_tasks, ENOUGH_FOR_TASKS)


def host_pool(group: DeviceGroup) -> Pool:
    limit = group.limits.host_bytes()
    capacity = limit - min(_CODE_BYTES, limit // 4)
    return Pool("memory limit", limit, capacity, capacity // 2)


def device_pool(group: DeviceGroup, count: int, host: Pool) -> Pool | None:
    """What each of `count` devices has. None for CPU devices that simply share the host's."""
    if group.kind == "cpu":
        limit = group.limits.device
        if limit is None or 2 * count * limit > host.capacity:
            return None
    else:
        limit = int(group.room_each(count))
    capacity = int(_UNFRAGMENTED * limit)
    return Pool("GPU memory limit", capacity, capacity)
