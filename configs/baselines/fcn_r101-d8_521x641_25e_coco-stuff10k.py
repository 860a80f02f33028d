_base_ = '../cfnet/cfnet_r101-d8_521x641_25e_coco-stuff10k.py'
model = dict(backbone=dict(stage_plugins=None), decode_head=dict(cct=None))
