# Not in the paper: MMSeg's recipe, with the paper's weight decay.
_base_ = [
    '../_base_/models/cfnet_r101-d8.py',
    '../_base_/datasets/ade20k.py',
    '../_base_/runtime.py',
]
model = dict(
    data_preprocessor=dict(size=(512, 512)),
    decode_head=dict(num_classes=150, cct=dict(grid=(64, 64))),
    auxiliary_head=dict(num_classes=150),
)
total_batch_size = 16
optim_wrapper = dict(optimizer=dict(weight_decay=0.0001))
