"""The window for breast ultrasound images."""
