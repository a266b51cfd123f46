# `own_data.py` with two passes: the bundled model is fine-tuned on your images and on mosaics of them.
_base_ = ['../own_data.py', '../_base_/models/two-pass.py']

model = dict(_base_.two_pass, coarse=_base_.model)
