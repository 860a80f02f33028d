_base_ = [
    '../_base_/models/ocrnet_hr48.py',
    '../_base_/datasets/cityscapes.py',
    '../_base_/runtime.py',
]
model = dict(data_preprocessor=dict(size=(512, 1024)))
total_batch_size = 8
