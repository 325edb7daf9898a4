"""`firenet predict`: runs detection over photos, videos and streams, and writes the results."""
