_base_ = './nanet_hr48_512x512_160k_ade20k.py'
model = dict(decode_head=dict(lite=True))
