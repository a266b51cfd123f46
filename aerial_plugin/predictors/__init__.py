"""Inference strategies over any predictor: whole images, tiles and two passes. Nothing here imports torch."""
