"""Other people's files: open one, make its images, and map its lesions."""
