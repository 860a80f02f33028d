# Not in the paper: MMSeg's recipe, on CFNet's crop.
_base_ = [
    '../_base_/models/nanet_hr48.py',
    '../_base_/datasets/coco-stuff10k.py',
    '../_base_/runtime.py',
]
model = dict(data_preprocessor=dict(size=(521, 641)), decode_head=dict(num_classes=171))
total_batch_size = 16
train_cfg = dict(max_iters=40000, val_interval=4000)
