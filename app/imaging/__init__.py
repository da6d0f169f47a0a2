"""Channel data to images and lesion measurements, with no sockets and no Qt."""
