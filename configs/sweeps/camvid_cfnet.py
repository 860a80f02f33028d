# Do ICT and CCT help a ResNet-18 on CamVid?
_base_ = '../_base_/camvid_study.py'
base = 'cfnet_r18_320x384_4k_camvid'
common = {'model.decode_head.cct.grid': (6, 8)}
variants = {
    'FCN': {'model.backbone.stage_plugins.ict': None, 'model.decode_head.cct': None},
    'FCN + ICT': {'model.decode_head.cct': None},
    'FCN + CCT': {'model.backbone.stage_plugins.ict': None},
    'FCN + ICT + CCT': {},
}
