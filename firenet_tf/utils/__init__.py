"""General utilities, independent of fire, images and models."""
