# 25 epochs of 9,000 pictures.
_base_ = [
    '../_base_/models/cfnet_r101-d8.py',
    '../_base_/datasets/coco-stuff10k.py',
    '../_base_/runtime.py',
]
model = dict(
    data_preprocessor=dict(size=(521, 641)),
    decode_head=dict(num_classes=171, cct=dict(grid=(66, 81)), align_corners=True),
    auxiliary_head=dict(num_classes=171, align_corners=True),
)
total_batch_size = 16
optim_wrapper = dict(optimizer=dict(weight_decay=0.0001))
train_cfg = dict(max_iters=14070, val_interval=1407)
