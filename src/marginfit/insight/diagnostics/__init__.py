"""The numbers of a report, one file for each effect of the penalty or the loss."""
