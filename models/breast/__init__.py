"""Breast ultrasound lesion segmentation: grey images in, masks out."""
