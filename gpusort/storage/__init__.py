"""Data where it lies: paths and s3:// URLs."""
