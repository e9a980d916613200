"""Rows that do not fit in the host's memory. They are read in batches and sorted in runs, which
wait on disk. The runs are cut into partitions, and each of those is sorted again and written."""
