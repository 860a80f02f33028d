# 100 epochs of 367 pictures.
_base_ = [
    '../_base_/models/cfnet_r101-d8.py',
    '../_base_/datasets/camvid.py',
    '../_base_/runtime.py',
]
model = dict(
    data_preprocessor=dict(size=(360, 480)),
    decode_head=dict(num_classes=11, cct=dict(grid=(45, 60))),
    auxiliary_head=dict(num_classes=11),
)
total_batch_size = 8
optim_wrapper = dict(optimizer=dict(lr=0.025, weight_decay=0.0001))
train_cfg = dict(max_iters=4590, val_interval=459)
