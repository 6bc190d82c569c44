"""What every layer runs on: compiled code, threads and array types."""
