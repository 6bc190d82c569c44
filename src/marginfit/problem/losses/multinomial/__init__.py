"""The cross-entropy of a softmax, for three classes or more."""
