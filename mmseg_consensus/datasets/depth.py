"""Bringing 16-bit pictures to 8 bits. Cameras often fill only 10 to 14 of the 16."""

import numpy as np

BITS = 'picture_bits'  # the key of a dataset's metainfo, and so of a checkpoint, for the range
DEPTHS = range(8, 17)


def bits_for(peak: int) -> int:
    """The least of 8, 10, 12, 14 and 16 bits that hold a value."""
    return max(peak.bit_length() + peak.bit_length() % 2, 8)


def bulk(pixels: np.ndarray) -> int:
    """A value that 99% of a picture stays within. The rest may be hot pixels, and are clipped."""
    return int(np.quantile(pixels[::3, ::3], 0.99, method='lower'))


def to_8_bits(pixels: np.ndarray, bits: int | None) -> np.ndarray:
    """Keeps the top 8 of `bits` bits. Raises ValueError if the range is unknown or too small."""
    if pixels.dtype != np.uint16:
        return pixels
    level = bulk(pixels)
    advice = f'give the bits of its data, as in --bits {bits_for(level)} (`bits=` in Python)'
    if bits is None and bits_for(level) < 16:
        raise ValueError(f'uses few of its 16 bits, and the model stores no range: {advice}')
    bits = bits or 16
    if level >> bits:
        raise ValueError(f'holds values beyond the {bits} bits that it is read with: {advice}')
    return (pixels >> (bits - 8)).clip(max=255).astype(np.uint8)
