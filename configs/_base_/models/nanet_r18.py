_base_ = './r18.py'
model = dict(decode_head=dict(type='NAHead', category_channels=64))
