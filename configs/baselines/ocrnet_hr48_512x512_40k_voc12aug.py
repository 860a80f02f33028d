_base_ = [
    '../_base_/models/ocrnet_hr48.py',
    '../_base_/datasets/voc12aug.py',
    '../_base_/runtime.py',
]
model = dict(data_preprocessor=dict(size=(512, 512)))
for _head in _base_.model.decode_head:
    _head.num_classes = 21
del _head
total_batch_size = 16
optim_wrapper = dict(optimizer=dict(weight_decay=0.0001))
train_cfg = dict(max_iters=40000, val_interval=4000)
