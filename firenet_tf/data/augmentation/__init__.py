"""Data augmentation for training crops."""
