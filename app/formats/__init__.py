"""Other programs' files: readers, exports and reports."""
