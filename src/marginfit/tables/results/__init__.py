"""What a fitted table model has to show: predictions, scores, a summary and a report."""
