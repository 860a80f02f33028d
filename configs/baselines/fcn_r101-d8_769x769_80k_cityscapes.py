_base_ = '../cfnet/cfnet_r101-d8_769x769_80k_cityscapes.py'
model = dict(backbone=dict(stage_plugins=None), decode_head=dict(cct=None))
