# Do FCA and CRA beat stock OCRNet's heads on CamVid?
_base_ = '../_base_/camvid_study.py'
base = 'nanet_r18_320x384_4k_camvid'


def _head(kind, weight, **options):
    weights = [0.89, 0.76, 3.7, 0.65, 1.73, 1.17, 3.38, 3.45, 1.51, 4.56, 6.82]  # as in the base
    return dict(
        type=kind,
        in_channels=[128, 256, 512],
        in_index=(1, 2, 3),
        input_transform='resize_concat',
        num_classes=11,
        norm_cfg=dict(type='SyncBN'),
        loss_decode=dict(type='CrossEntropyLoss', loss_weight=weight, class_weight=weights),
        **options,
    )


variants = {
    'OCRNet': {  # at NAHead's widths
        'model.type': 'CascadeEncoderDecoder',
        'model.num_stages': 2,
        'model.decode_head': [
            _head(
                'FCNHead',
                0.4,
                channels=64,
                kernel_size=1,
                num_convs=1,
                concat_input=False,
                dropout_ratio=0,
            ),
            _head('OCRHead', 1.0, channels=128, ocr_channels=64),
        ],
    },
    'FCA': {'model.decode_head.cra': False},
    'FCA + CRA': {},
}
