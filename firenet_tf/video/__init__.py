"""Frames from video files and live streams."""
