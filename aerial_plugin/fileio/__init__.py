"""Reading and writing images, videos, rasters and model files."""
