# The paper's complete UFPMP-Det: its fine detector has MP-Head and the BoIW loss, with the authors' proxy counts.
_base_ = './ufp-gfl-r50_uavdt.py'

model = dict(fine=dict(bbox_head=dict(type='MPHead', num_proxies=4)))
