# 30 epochs of 4,998 pictures.
_base_ = [
    '../_base_/models/cfnet_r101-d8.py',
    '../_base_/datasets/pascal-context.py',
    '../_base_/runtime.py',
]
model = dict(
    data_preprocessor=dict(size=(521, 521)),
    decode_head=dict(num_classes=60, cct=dict(grid=(66, 66)), align_corners=True),
    auxiliary_head=dict(num_classes=60, align_corners=True),
    test_cfg=dict(mode='slide', crop_size=(521, 521), stride=(347, 347)),
)
total_batch_size = 16
optim_wrapper = dict(optimizer=dict(weight_decay=0.0001))
train_cfg = dict(max_iters=9380, val_interval=938)
