"""Camera poses from a photo's EXIF and XMP tags, or from a DJI flight log."""
