"""A run's recording: write it, read it, play it back and process it again."""
