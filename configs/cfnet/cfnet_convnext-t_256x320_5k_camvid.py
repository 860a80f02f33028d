_base_ = ['../_base_/models/cfnet_timm.py', '../_base_/datasets/camvid_256x320.py']
model = dict(
    data_preprocessor=dict(size=(256, 320)),
    backbone=dict(name='convnext_tiny.fb_in22k', frozen_stages=2),
    decode_head=dict(num_classes=11, dice_weight=1.0, cct=dict(grid=(8, 10))),
    auxiliary_head=dict(num_classes=11),
)
train_cfg = dict(max_iters=5000, val_interval=5000)
default_hooks = dict(checkpoint=dict(interval=250))
randomness = dict(seed=0)
