"""Results that are derived from the results of several flights."""
