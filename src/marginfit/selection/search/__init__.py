"""Cross-validation of whole paths: the folds, their scores, and the choice."""
