"""Parquet's pages on a device, without their logical types: see docs/algorithm.md#parquet."""
