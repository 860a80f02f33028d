# Dilating ResNet-18 to stride 8 would cost four times as much. The units keep their stages, and the
# classifier gets its detail by reading all four.
_base_ = './r18.py'
model = dict(
    backbone=dict(stage_plugins=dict(ict=dict(type='ICT', stage=3, window=5))),
    decode_head=dict(type='CFHead', cct=dict(hidden_channels=128)),
    auxiliary_head=dict(
        type='CFHead',
        in_channels=256,
        in_index=2,
        channels=64,
        norm_cfg=dict(type='SyncBN'),
        loss_decode=dict(type='CrossEntropyLoss', loss_weight=0.4),
    ),
)
