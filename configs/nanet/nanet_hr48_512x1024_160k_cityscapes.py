_base_ = [
    '../_base_/models/nanet_hr48.py',
    '../_base_/datasets/cityscapes.py',
    '../_base_/runtime.py',
]
model = dict(data_preprocessor=dict(size=(512, 1024)), decode_head=dict(num_classes=19))
total_batch_size = 8
