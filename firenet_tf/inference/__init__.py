"""Inference on LiteRT: the detector, the classifier and their postprocessing. Nothing here imports TensorFlow."""
