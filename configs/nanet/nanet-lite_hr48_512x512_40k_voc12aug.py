_base_ = './nanet_hr48_512x512_40k_voc12aug.py'
model = dict(decode_head=dict(lite=True))
