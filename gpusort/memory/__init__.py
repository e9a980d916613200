"""A job's memory: what its tasks are granted, and where its runs wait."""
