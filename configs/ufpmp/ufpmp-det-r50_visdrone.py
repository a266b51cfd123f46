# The paper's complete UFPMP-Det: its fine detector has MP-Head and the BoIW loss, with the authors' proxy counts.
_base_ = './ufp-gfl-r50_visdrone.py'

model = dict(fine=dict(bbox_head=dict(type='MPHead', num_proxies=[2, 3, 2, 5, 4, 8, 8, 4, 3, 3])))
