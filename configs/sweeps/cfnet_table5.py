# Each unit alone, and both.
base = 'cfnet_r101-d8_769x769_80k_cityscapes'
variants = {
    'FCN': {'model.backbone.stage_plugins.ict': None, 'model.decode_head.cct': None},
    'FCN + ICT': {'model.decode_head.cct': None},
    'FCN + CCT': {'model.backbone.stage_plugins.ict': None},
    'FCN + ICT + CCT': {},
}
paper = dict(zip(variants, [74.9, 78.8, 77.5, 79.9]))
