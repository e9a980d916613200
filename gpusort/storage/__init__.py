"""Data where it lies: paths and s3:// URLs, through fsspec. The sort sees only local files."""
