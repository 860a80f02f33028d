# Small crops of enlarged pictures, most of them placed on a rare class.
_base_ = './camvid.py'
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(
        type='RandomWindow',
        crop_size=(256, 320),
        ratio_range=(1.0, 2.0),
        focus=0.67,
        # The inverse square roots of the classes' shares of the train split.
        class_odds=[0.89, 0.76, 3.7, 0.65, 1.73, 1.17, 3.38, 3.45, 1.51, 4.56, 6.82],
    ),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PhotoMetricDistortion'),
    dict(type='PackSegInputs'),
]
test_pipeline = _base_.test_pipeline
test_pipeline[1].scale = (720, 540)
tta_pipeline = _base_.tta_pipeline
tta_pipeline[1].transforms[0] = [
    dict(type='Resize', scale_factor=factor, keep_ratio=True) for factor in (1.0, 1.5, 2.0)
]
train_dataloader = dict(num_workers=0, dataset=dict(pipeline=train_pipeline))
val_dataloader = dict(num_workers=0, dataset=dict(pipeline=test_pipeline))
test_dataloader = dict(num_workers=0, dataset=dict(pipeline=test_pipeline))
