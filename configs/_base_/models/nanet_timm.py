# Of the readings that keep both FCA and CRA, these did best in the study of docs/sweeps.md.
_base_ = './timm.py'
model = dict(
    decode_head=dict(type='NAHead', category_channels=64, cra='residual', softmax_axis='classes')
)
