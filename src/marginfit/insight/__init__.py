"""What the penalty did to a fitted model: tables, plots and the report."""
