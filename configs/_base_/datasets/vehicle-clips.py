# Clips for the `vehicles` model: synthesized from its training images, and synthetic videos for a third of the samples.
image_clips = dict(type='ClipDataset', view=5 / 6)
video_clips = dict(type='SyntheticClipDataset', num_videos=200, first_seed=300_000)
