# Do the papers' modules help where context matters? docs/sweeps.md has the results.
base = '../_base_/clothing_study.py'
seeds = [0, 1, 2]
_class_weight = [  # as in the base
    *(0.4, 2.2, 2.3, 2.3, 2.4, 3.4, 3.8, 4.0, 3.9, 4.0),
    *(4.1, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3, 4.3),
]


def _nanet(**options):
    return {'model.decode_head': dict(type='NAHead', category_channels=32, **options)}


def _stock(kind, weight, **options):
    return dict(
        type=kind,
        in_channels=[128, 256, 512],
        in_index=(0, 1, 2),
        input_transform='resize_concat',
        num_classes=20,
        norm_cfg=dict(type='BN'),
        loss_decode=dict(type='CrossEntropyLoss', loss_weight=weight, class_weight=_class_weight),
        **options,
    )


_ict = {'model.decode_head.ict': dict(reduction=8)}
_cct = {'model.decode_head.cct': dict(reduction=8, hidden_channels=32, grid=(12, 8))}
_regions = dict(channels=32, kernel_size=1, num_convs=1, concat_input=False, dropout_ratio=0)
variants = {
    'No context': _nanet(context=False),
    'FCA': _nanet(cra=False),
    'FCA + CRA': _nanet(),
    'FCA + residual CRA': _nanet(cra='residual'),
    'FCA + residual CRA, class axis': _nanet(cra='residual', softmax_axis='classes'),
    'OCRNet': {  # at NAHead's widths
        'model.type': 'CascadeEncoderDecoder',
        'model.num_stages': 2,
        'model.decode_head': [
            _stock('FCNHead', 0.4, **_regions),
            _stock('OCRHead', 1.0, channels=64, ocr_channels=32),
        ],
    },
    'FCN': {},
    'FCN + ICT': _ict,
    'FCN + CCT': _cct,
    'FCN + ICT + CCT': _ict | _cct,
}
