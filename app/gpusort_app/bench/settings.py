"""What a user can ask of the study."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, Json, PositiveInt

Algorithm = Literal["gpusort", "classic"]


def _listed(text: object) -> object:
    return text.split(",") if isinstance(text, str) else text


def _counted(text: object) -> object:
    return float(text) if isinstance(text, str) else text  # so that 8e9 reads too


class BenchSettings(BaseModel):
    algorithm: Annotated[list[Algorithm], BeforeValidator(_listed)] = Field(
        ["gpusort"],
        description="gpusort (the default), classic, or both with a comma. classic doubles the "
        "run length in each pass, as the merge sort shown on the DGX-2 does.",
    )
    device_counts: Annotated[list[PositiveInt] | None, BeforeValidator(_listed)] = Field(
        None, description="Such as 4,8,12,16. Default: 1, 2, 4 and so on, and all."
    )
    max_keys: Annotated[PositiveInt | None, BeforeValidator(_counted)] = Field(
        None,
        description="The largest sort, such as 8e9; less if that does not fit. "
        "Default: 2^30 on GPUs, and on the CPU 2^26, or 2^20 with classic.",
    )
    dtype: Literal["uint32", "uint64"] = Field("uint32", description="uint32 or uint64.")
    repeats: PositiveInt = Field(
        5, description="Each figure is the median of this many sorts, or of fewer if they are slow."
    )
    out: str = Field("gpusort-bench", description="The folder for the JSON file and the plots.")


class WorkerBenchSettings(BaseModel):
    """For a study of a service's workers, in place of this machine's devices."""

    server: str = Field(description="Measure how this service's workers scale on one job.")
    api_key: str | None = Field(None, description="Default: the variable GPUSORT_API_KEY.")
    job: Json[dict[str, Any]] = Field(
        description="That job's options, as JSON: its source, a destination that may be "
        "overwritten, and part_rows or the like."
    )
    worker_counts: Annotated[list[PositiveInt] | None, BeforeValidator(_listed)] = Field(
        None, description="Such as 2,4,8. Default: 1, 2, 4 and so on, and all."
    )
