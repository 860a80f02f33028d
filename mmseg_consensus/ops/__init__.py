"""Pure tensor functions: the exact fast forms of both papers. They import torch only."""
