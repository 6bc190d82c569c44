"""X as blocks of rows on a Dask cluster."""
