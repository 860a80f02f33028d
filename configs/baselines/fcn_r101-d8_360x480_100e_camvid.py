_base_ = '../cfnet/cfnet_r101-d8_360x480_100e_camvid.py'
model = dict(backbone=dict(stage_plugins=None), decode_head=dict(cct=None))
