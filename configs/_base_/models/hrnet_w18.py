# MMEngine refuses two bases that both set `model`, so a config takes this with `_base_.pop`.
hrnet_w18 = dict(
    pretrained='open-mmlab://msra/hrnetv2_w18',
    backbone=dict(
        extra=dict(
            stage2=dict(num_channels=(18, 36)),
            stage3=dict(num_channels=(18, 36, 72)),
            stage4=dict(num_channels=(18, 36, 72, 144)),
        )
    ),
    decode_head=dict(in_channels=[18, 36, 72, 144]),
)
