"""The application: imaging, control, pipeline, storage, window and command line."""
