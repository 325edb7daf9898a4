"""Keras Tuner oracles, and the reports of their searches."""
