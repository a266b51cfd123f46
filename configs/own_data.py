_base_ = './_base_/fine-tune.py'

data_root = 'data/mine'
data = dict(
    data_root=data_root,
    class_map=dict(),  # such as {'van': 'car', 'tree': None, 'unsure': 'ignore'}
    val_share=0.2,  # held out if the data has no val split
)
train_dataloader = dict(dataset=data)
val_dataloader = test_dataloader = dict(dataset=data)
train_cfg = dict(max_iters=2000, val_interval=1000)
