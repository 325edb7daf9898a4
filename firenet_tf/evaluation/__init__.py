"""Metrics of a model on labeled images, threshold selection, and the robustness suite."""
