"""Tracks regions across images, and confirms the tracks as events."""
