"""Contact sheets, plots and hit tables."""
