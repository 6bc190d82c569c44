"""A folder of Parquet files, which may hold more rows than memory."""
