"""Labeled image datasets: format readers, validation, augmentation and the input pipeline."""
