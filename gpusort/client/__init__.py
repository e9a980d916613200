"""The Python client of a gpusort service. It needs no device, and loads none."""

from gpusort.client.client import Client

__all__ = ["Client"]
