"""What every layer runs on: compiled kernels, threads and array types."""
