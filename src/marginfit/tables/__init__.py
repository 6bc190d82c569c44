"""From a raw table to a tuned model. Nothing here opens a file or prints."""
