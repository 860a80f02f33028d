_base_ = ['../nanet/nanet_hr48_512x512_160k_ade20k.py', '../_base_/models/fcn_head.py']
model = dict(decode_head=_base_.pop('fcn_head'))
