"""HTML reports of training runs, and contact sheets of a model's errors."""
