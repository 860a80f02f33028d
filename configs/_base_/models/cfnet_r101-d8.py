_base_ = ['../mmseg.py', 'mmseg::_base_/models/fcn_r50-d8.py']
model = dict(
    pretrained='open-mmlab://resnet101_v1c',
    backbone=dict(
        type='ConsensusResNet',
        depth=101,
        deep_stem=True,
        stage_plugins=dict(ict=dict(type='ICT', stage=3, window=5)),
    ),
    decode_head=dict(
        _delete_=True,
        type='CFHead',
        in_channels=2048,
        in_index=3,
        channels=512,
        cct=dict(grid=(64, 64)),  # the training crop at stride 8
        num_classes=19,
        norm_cfg=dict(type='SyncBN'),
    ),
)
