# Pyramid pooling against pyramid convolution, whose score the text calls only "comparable".
base = 'nanet_hr48_512x1024_160k_cityscapes'
variants = {'Pooling': {}, 'PyConv': {'model.decode_head.pyconv': True}}
paper = {'Pooling': 82.47}
