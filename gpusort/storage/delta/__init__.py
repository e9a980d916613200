"""Delta tables, through the `deltalake` package. Nothing here loads until a job names a table."""
