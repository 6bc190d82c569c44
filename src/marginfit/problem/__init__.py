"""The mathematics, as values: losses, penalties, kernels and the certificate."""
