# Not in the paper: MMSeg's recipe, on CFNet's crop.
_base_ = [
    '../_base_/models/nanet_hr48.py',
    '../_base_/datasets/pascal-context.py',
    '../_base_/runtime.py',
]
model = dict(data_preprocessor=dict(size=(521, 521)), decode_head=dict(num_classes=60))
total_batch_size = 16
optim_wrapper = dict(optimizer=dict(lr=0.004, weight_decay=0.0001))
train_cfg = dict(max_iters=40000, val_interval=4000)
