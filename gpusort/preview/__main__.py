"""Takes a pickled request on standard input, and prints the preview, within a cap on memory."""

import os
import pickle
import resource
import sys
from contextlib import suppress

import psutil

from gpusort.errors import GpusortError
from gpusort.preview import REFUSED, Preview, PreviewRequest
from gpusort.preview.arrays import preview_array
from gpusort.preview.peek import Peek
from gpusort.preview.tables import preview_arrow, preview_parquet
from gpusort.preview.texts import preview_text
from gpusort.spec import TEXT_FORMATS, FormatName

MEMORY_BYTES = 512 << 20  # beyond what the libraries take

_CPU_SECONDS = 60  # in case the API that would stop us is killed


def preview(format_name: FormatName, request: PreviewRequest) -> Preview:
    file = Peek(request)
    if format_name in TEXT_FORMATS:
        return preview_text(format_name, file, request.spec)
    if format_name == "parquet":
        return preview_parquet(file, request.spec)
    if format_name == "arrow":
        return preview_arrow(file, request.spec)
    return preview_array(format_name, file, request.spec)


def cap_resources() -> None:
    caps = {
        resource.RLIMIT_AS: psutil.Process().memory_info().vms + MEMORY_BYTES,
        resource.RLIMIT_CPU: _CPU_SECONDS,
        resource.RLIMIT_CORE: 0,
    }
    for kind, cap in caps.items():
        with suppress(ValueError):  # the operator has set a lower one
            resource.setrlimit(kind, (cap, cap))


def main() -> int:
    request: PreviewRequest = pickle.load(sys.stdin.buffer)
    try:
        format_name = request.source.format(request.spec)  # which also loads any client of S3
        cap_resources()
        output, status = preview(format_name, request).model_dump_json(), 0
    except GpusortError as error:
        output, status = str(error), REFUSED
    except FileNotFoundError:
        output, status = f"{request.source.name!r} has just been deleted. Upload it again.", REFUSED
    except MemoryError:
        output, status = (
            f"There is no preview of {request.source.name!r}: its first rows need over "
            f"{MEMORY_BYTES >> 20} MiB of memory. A job may still sort it.",
            REFUSED,
        )
    sys.stdout.buffer.write(output.encode(errors="replace"))
    sys.stdout.buffer.flush()
    return status


if __name__ == "__main__":
    os._exit(main())  # the libraries take long to shut down
