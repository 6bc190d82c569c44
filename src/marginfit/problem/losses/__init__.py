"""One file or folder for each loss."""
