_base_ = '../cfnet/cfnet_r101-d8_521x521_30e_pascal-context.py'
model = dict(backbone=dict(stage_plugins=None), decode_head=dict(cct=None))
