"""What a flight leaves on disk, and its announcements."""
