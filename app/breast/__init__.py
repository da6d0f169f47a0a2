"""Breast ultrasound files in; masks, overlays and measurements out."""
