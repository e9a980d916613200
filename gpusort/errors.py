"""What can go wrong, by whose cause it is. Every message names the cause and the cure."""


class GpusortError(Exception):
    """A failure whose message is meant for the user."""


class OptionError(GpusortError, ValueError):
    """The options are wrong, whatever the data."""


class InputError(GpusortError, ValueError):
    """The data cannot be sorted as it is."""


class CapacityError(GpusortError):
    """There is too little memory or disk to sort the data."""


class DeviceError(GpusortError):
    """A device is missing or does not work."""


class VerificationError(GpusortError):
    """The result failed its check and was thrown away."""


class ServiceError(GpusortError):
    """A service refused a request, could not do a job, or did not answer: then `status` is None."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
