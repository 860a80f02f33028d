# List this before any `mmseg::` base. MMEngine looks those up under the name of the original
# distribution, which the onedl fork does not have. An `import` statement would switch the config
# parser to its lazy mode.
__import__('mmengine').config.utils.MODULE2PACKAGE['mmseg'] = 'mmseg'
