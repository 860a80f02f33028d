# Small crops of enlarged pictures: cheap steps, and thin objects that survive a stride of 32.
_base_ = './camvid.py'
train_pipeline = _base_.train_pipeline
train_pipeline[2].update(scale=(720, 540), ratio_range=(0.6, 1.4))
train_pipeline[3].crop_size = (320, 384)
test_pipeline = _base_.test_pipeline
test_pipeline[1].scale = (720, 540)
tta_pipeline = _base_.tta_pipeline
tta_pipeline[1].transforms[0] = [
    dict(type='Resize', scale_factor=factor, keep_ratio=True)
    for factor in (1.0, 1.25, 1.5, 1.75, 2.0)
]
train_dataloader = dict(num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(num_workers=0, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(num_workers=0, dataset=dict(pipeline=test_pipeline))
# The inverse square roots of the classes' shares of the train split, scaled to one a pixel.
class_weight = [0.89, 0.76, 3.7, 0.65, 1.73, 1.17, 3.38, 3.45, 1.51, 4.56, 6.82]
