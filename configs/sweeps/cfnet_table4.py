# CCT against a non-local block of the same width.
base = 'cfnet_r101-d8_769x769_80k_cityscapes'
common = {'model.backbone.stage_plugins.ict': None}
variants = {
    'FCN': {'model.decode_head.cct': None},
    'Non-local': {'model.decode_head.cct': dict(_delete_=True, type='NonLocal2d', reduction=4)},
    'CCT': {},
}
paper = dict(zip(variants, [74.9, 76.8, 77.5]))
