_base_ = ['../mmseg.py', 'mmseg::_base_/models/fcn_hr18.py']
model = dict(
    pretrained='open-mmlab://msra/hrnetv2_w48',
    backbone=dict(
        extra=dict(
            stage2=dict(num_channels=(48, 96)),
            stage3=dict(num_channels=(48, 96, 192)),
            stage4=dict(num_channels=(48, 96, 192, 384)),
        )
    ),
    decode_head=dict(
        _delete_=True,
        type='NAHead',
        in_channels=[48, 96, 192, 384],
        channels=512,
        num_classes=19,
        norm_cfg=dict(type='SyncBN'),
    ),
)
