"""Depends on the embedded Redis only where that has a wheel.

Elsewhere pip would download Valkey's source and compile it, and gpusort could not be installed
where that fails. An environment marker will not do, since none tells glibc from musl.
"""

from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.tags import platform_tags


class Dependencies(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["dependencies"] = list(self.config["dependencies"])
        if set(platform_tags()) & set(self.config["embedded-redis-wheels"]):
            metadata["dependencies"].append(self.config["embedded-redis"])
