# Which stage gets ICT? Stage 0 is the stem.
base = 'cfnet_r101-d8_769x769_80k_cityscapes'
common = {'model.decode_head.cct': None}
variants = {
    'FCN': {'model.backbone.stage_plugins.ict': None},
    **{f'ICT stage {n}': {'model.backbone.stage_plugins.ict.stage': n} for n in range(5)},
}
paper = dict(zip(variants, [74.9, 74.3, 75.3, 75.7, 78.8, 78.6]))
