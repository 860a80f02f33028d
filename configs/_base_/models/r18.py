# The small backbone, and a recipe that suits it on a CPU.
_base_ = ['./segmentor.py', '../runtime.py']
model = dict(
    backbone=dict(
        type='ConsensusResNet',
        depth=18,
        norm_cfg=dict(type='SyncBN'),
        init_cfg=dict(type='Pretrained', checkpoint='hf://timm/resnet18.a1_in1k'),
    ),
    decode_head=dict(in_channels=[64, 128, 256, 512], channels=128, norm_cfg=dict(type='SyncBN')),
)
total_batch_size = 4
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type='AdamW', lr=0.01, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={'backbone': dict(lr_mult=0.2)}),
)
param_scheduler = [
    dict(type='LinearLR', start_factor=0.03, end=30, by_epoch=False),
    dict(type='PolyLR', power=0.9, eta_min=0, by_epoch=False),
]
