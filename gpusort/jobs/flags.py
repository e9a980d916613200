"""What the service's settings share with commands that run no service, and so load none of it."""

from pydantic import BaseModel, Field


def flag_for(field: str) -> str:
    # The address fields say http_ only because Kubernetes sets GPUSORT_PORT itself.
    return "--" + field.removeprefix("http_").replace("_", "-")


class DeviceFlags(BaseModel):
    devices: str = Field(
        default="auto",
        description="auto, cuda, cuda:0,1,3, cuda:0/8 (8 slices of GPU 0), cpu or cpu:4.",
    )
    no_peer_access: bool = Field(
        default=False, description="Copy between devices instead of reading each other's memory."
    )
