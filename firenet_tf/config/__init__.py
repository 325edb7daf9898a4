"""Typed experiment configs. This package imports neither Keras nor TensorFlow."""
