"""What several layers share: safe writing, checked settings files and progress."""
