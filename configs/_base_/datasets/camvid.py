_base_ = '../tta.py'
train_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='LoadAnnotations'),
    dict(type='RandomResize', scale=(480, 360), ratio_range=(0.5, 2.0), keep_ratio=True),
    dict(type='RandomCrop', crop_size=(360, 480), cat_max_ratio=0.75),
    dict(type='RandomFlip', prob=0.5),
    dict(type='PhotoMetricDistortion'),
    dict(type='PackSegInputs'),
]
test_pipeline = [
    dict(type='LoadImageFromFile'),
    dict(type='Resize', scale=(480, 360), keep_ratio=True),
    dict(type='LoadAnnotations'),
    dict(type='PackSegInputs'),
]


def _loader(split, pipeline, **options):
    prefix = dict(img_path=split, seg_map_path=f'{split}annot')
    dataset = dict(type='CamVidDataset', data_root='data/camvid', data_prefix=prefix)
    return dict(num_workers=2, dataset=dict(dataset, pipeline=pipeline), **options)


train_dataloader = _loader(
    'train', train_pipeline, batch_size=None, sampler=dict(type='InfiniteSampler', shuffle=True)
)
val_dataloader, test_dataloader = (
    _loader(split, test_pipeline, batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False))
    for split in ('val', 'test')
)
val_evaluator = dict(type='IoUMetric', iou_metrics=['mIoU'])
test_evaluator = val_evaluator
