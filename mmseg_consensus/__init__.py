from . import compat, models
