_base_ = [
    '../_base_/models/cfnet_r101-d8.py',
    '../_base_/datasets/cityscapes_769x769.py',
    '../_base_/runtime.py',
]
model = dict(
    data_preprocessor=dict(size=(769, 769)),
    decode_head=dict(num_classes=19, cct=dict(grid=(97, 97)), align_corners=True),
    auxiliary_head=dict(num_classes=19, align_corners=True),
    test_cfg=dict(mode='slide', crop_size=(769, 769), stride=(513, 513)),
)
total_batch_size = 8
optim_wrapper = dict(optimizer=dict(weight_decay=0.0001))
train_cfg = dict(max_iters=80000, val_interval=8000)
