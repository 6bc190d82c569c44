"""What a model means: its link, its valid targets, its variance and how it is scored."""
