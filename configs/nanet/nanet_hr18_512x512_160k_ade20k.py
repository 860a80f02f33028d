_base_ = ['./nanet_hr48_512x512_160k_ade20k.py', '../_base_/models/hrnet_w18.py']
model = _base_.pop('hrnet_w18')
