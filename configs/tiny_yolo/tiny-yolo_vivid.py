# VIVID, or any directories of numbered frames. Its ground truth tracks one target and cannot train a detector:
# add labels in any format of docs/data.md. 20% of the sequences are held out.
_base_ = '../_base_/fine-tune.py'

data_root = default_data_root = 'data/VIVID'
data = dict(data_root=data_root, sequences=True, val_share=0.2)

train_dataloader = val_dataloader = test_dataloader = dict(dataset=data)
