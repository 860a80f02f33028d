# Eq. 6: our default, the equation as printed, and OCR's axis.
base = 'nanet_hr48_512x1024_160k_cityscapes'
grid = {'model.decode_head.softmax_axis': ['pixels', 'pixels-unscaled', 'classes']}
paper = {'softmax_axis=pixels-unscaled': 82.47}
