# MMEngine refuses two bases that both set `model`, so a config takes this with `_base_.pop`.
fcn_head = dict(
    type='FCNHead',
    in_index=(0, 1, 2, 3),
    input_transform='resize_concat',
    channels=720,
    kernel_size=1,
    num_convs=1,
    concat_input=False,
    dropout_ratio=0,
)
