# What the clothing study's variants share: a small head on stages 2 to 4 of a frozen ResNet-18.
_base_ = ['./models/segmentor.py', './runtime.py']
# The inverse square roots of the classes' shares of the train split, capped, with a mean of one.
class_weight = [
    *(0.4, 2.2, 2.3, 2.3, 2.4, 3.4, 3.8, 4.0, 3.9, 4.0),
    *(4.1, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3),
]
model = dict(
    data_preprocessor=dict(size=(384, 256)),
    backbone=dict(
        type='FrozenBackbone',
        backbone=dict(
            type='ResNet',
            depth=18,
            out_indices=(1, 2, 3),
            init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.a1_in1k'),
        ),
    ),
    decode_head=dict(
        type='CFHead',
        in_channels=[128, 256, 512],
        channels=64,
        num_classes=20,
        loss_decode=dict(type='CrossEntropyLoss', class_weight=class_weight),
    ),
)


def _loader(split, steps, **options):
    dataset = dict(
        type='FolderDataset',
        data_root='data/clothing',
        data_prefix=dict(img_path=f'images/{split}', seg_map_path=f'masks/{split}'),
        pipeline=[
            dict(type='LoadImageFromFile'),
            dict(type='LoadAnnotations'),
            *steps,
            dict(type='PackSegInputs'),
        ],
    )
    return dict(num_workers=0, dataset=dataset, **options)


# Whole pictures and flips only, so that the backbone's maps repeat. Training masks are shrunk too.
train_dataloader = _loader(
    'train',
    [dict(type='RandomFlip', prob=0.5), dict(type='SegRescale', scale_factor=0.25)],
    batch_size=None,
    sampler=dict(type='InfiniteSampler', shuffle=True),
)
val_dataloader = _loader(
    'val', [], batch_size=1, sampler=dict(type='DefaultSampler', shuffle=False)
)
test_dataloader = val_dataloader
val_evaluator = dict(type='IoUMetric')
test_evaluator = val_evaluator
total_batch_size = 8
train_cfg = dict(max_iters=700, val_interval=700)
optim_wrapper = dict(optimizer=dict(_delete_=True, type='AdamW', lr=0.03, weight_decay=0.05))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.03, end=30, by_epoch=False),
    dict(type='PolyLR', power=0.9, eta_min=0, by_epoch=False),
]
