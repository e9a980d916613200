"""Parquet. pyarrow writes a file on one core, so chunks are made apart and joined here."""
