# The backbone keeps its strides, and the classifier gets its detail by reading all the stages.
_base_ = './timm.py'
model = dict(
    backbone=dict(stage_plugins=dict(ict=dict(type='ICT', stage=3, window=5))),
    decode_head=dict(type='CFHead', cct=dict(hidden_channels=128)),
    auxiliary_head=dict(
        type='CFHead',
        in_index=-2,
        channels=64,
        norm_cfg=dict(type='SyncBN'),
        loss_decode=dict(type='CrossEntropyLoss', loss_weight=0.4),
    ),
)
