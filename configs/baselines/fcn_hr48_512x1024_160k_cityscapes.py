_base_ = ['../nanet/nanet_hr48_512x1024_160k_cityscapes.py', '../_base_/models/fcn_head.py']
model = dict(decode_head=_base_.pop('fcn_head'))
