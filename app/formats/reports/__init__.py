"""Self-contained reports: HTML, PDF and CSV."""
