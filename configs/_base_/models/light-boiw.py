# For the tiny model. Its scores and boxes share all their features, so the paper's weights of 1 degrade the boxes.
light_boiw = dict(type='BoIWLoss', ot_weight=0.3, cl_weight=0.1, warmup_iters=500, refresh_interval=500)
