_base_ = ['../_base_/models/cfnet_r18.py', '../_base_/datasets/camvid_320x384.py']
model = dict(
    data_preprocessor=dict(size=(320, 384)),
    decode_head=dict(
        num_classes=11,
        cct=dict(grid=(10, 12)),  # the crop at stride 32
        loss_decode=dict(type='CrossEntropyLoss', class_weight=_base_.class_weight),
    ),
    auxiliary_head=dict(num_classes=11, loss_decode=dict(class_weight=_base_.class_weight)),
)
train_cfg = dict(max_iters=4000, val_interval=1000)
default_hooks = dict(checkpoint=dict(interval=500))
randomness = dict(seed=0)
