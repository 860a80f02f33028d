# ICT's window.
base = 'cfnet_r101-d8_769x769_80k_cityscapes'
common = {'model.decode_head.cct': None}
variants = {
    'FCN': {'model.backbone.stage_plugins.ict': None},
    **{f'ICT r={r}': {'model.backbone.stage_plugins.ict.window': r} for r in (3, 5, 7)},
}
paper = dict(zip(variants, [74.9, 77.4, 78.8, 76.8]))
