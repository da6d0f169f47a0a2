"""Live images for 3D Slicer, by OpenIGTLink."""
