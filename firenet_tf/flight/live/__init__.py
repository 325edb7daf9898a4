"""Live streams: their watch, and the page that shows it."""
