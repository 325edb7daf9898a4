"""Evaluation of a segmenter under image corruptions, on small generated targets, and at full photo resolution."""
