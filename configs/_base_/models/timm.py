# Any timm backbone: the widths, the normalisation and its learning rate follow from `name`.
_base_ = '../runtime.py'
model = dict(
    type='ConsensusSegmentor',
    data_preprocessor=dict(type='SegDataPreProcessor'),
    backbone=dict(
        type='ConsensusTimm', name='convnext_tiny.fb_in22k', norm_cfg=dict(type='SyncBN')
    ),
    decode_head=dict(channels=128, norm_cfg=dict(type='SyncBN')),
    test_cfg=dict(mode='whole'),
)
total_batch_size = 4
optim_wrapper = dict(
    constructor='ConsensusOptimConstructor',
    optimizer=dict(_delete_=True, type='AdamW', lr=0.004, weight_decay=0.05),
    clip_grad=dict(_delete_=True, max_norm=3),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.03, end=30, by_epoch=False),
    dict(type='PolyLR', power=0.9, eta_min=0, by_epoch=False),
]
