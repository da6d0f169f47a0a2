"""Arrays in, masks out."""
