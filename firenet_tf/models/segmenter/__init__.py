"""The segmenter: a semantic branch (backbone, FPN and decoder) and a detail branch."""
