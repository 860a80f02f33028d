_base_ = '../nanet/nanet_hr48_512x512_160k_ade20k.py'
model = dict(
    decode_head=dict(
        type='FCNHead',
        in_index=(0, 1, 2, 3),
        input_transform='resize_concat',
        channels=720,
        kernel_size=1,
        num_convs=1,
        concat_input=False,
        dropout_ratio=0,
    )
)
