"""`firenet app`: the ground app's asset bundle and its HTTP server."""
