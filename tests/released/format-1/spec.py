base = 'nanet/config.py'
variants = {'FCA': {'model.decode_head.cra': False}, 'FCA + CRA': {}}
