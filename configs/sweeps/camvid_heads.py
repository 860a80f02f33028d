# The head's share of the ConvNeXt zoo model's score.
base = 'nanet_convnext-t_256x320_5k_camvid'
common = {'train_cfg': dict(max_iters=400, val_interval=400)}
seeds = [0]
_dice = [dict(type='CrossEntropyLoss'), dict(type='ClassDiceLoss')]


def _stock(kind, losses, **options):
    return dict(
        type=kind,
        in_channels=[96, 192, 384, 768],
        in_index=(0, 1, 2, 3),
        input_transform='resize_concat',
        channels=128,
        num_classes=11,
        norm_cfg=dict(type='SyncBN'),
        loss_decode=losses,
        **options,
    )


_as_on_hrnet = dict(kernel_size=1, num_convs=1, concat_input=False)
variants = {
    'FCN': {'model.decode_head': dict(_stock('FCNHead', _dice, **_as_on_hrnet), _delete_=True)},
    'OCRNet': {
        'model.type': 'CascadeEncoderDecoder',
        'model.num_stages': 2,
        'model.data_preprocessor': dict(
            mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
        ),
        'model.decode_head': [
            _stock('FCNHead', dict(type='CrossEntropyLoss', loss_weight=0.4), **_as_on_hrnet),
            _stock('OCRHead', _dice, ocr_channels=64),
        ],
    },
    'NANet': {},
}
