"""Rows as the pipeline moves them: batches of lanes, whatever format they came from."""

from gpusort.batches.batch import Batch
from gpusort.batches.lane import Lane

__all__ = ["Batch", "Lane"]
