"""Packing an array of 16-bit whole numbers into one line of text, so that a config can hold a map."""

import base64
import math
import zlib

import numpy as np

_TYPE = np.dtype("<u2")
_MOST_NUMBERS = 2**23


def packed(array: np.ndarray) -> str:
    """The array as `ROWSxCOLUMNS/DATA`, where the data are compressed and in base 64."""
    content = base64.b64encode(zlib.compress(array.astype(_TYPE).tobytes())).decode()
    return f"{'x'.join(map(str, array.shape))}/{content}"


def unpacked(text: str) -> np.ndarray:
    """The inverse of `packed`. Raises ValueError for any other text."""
    size, _, content = text.partition("/")
    shape = [int(length) for length in size.split("x")]
    if not 0 < math.prod(shape) <= _MOST_NUMBERS:
        raise ValueError("the array is empty or too large")
    try:
        stream = zlib.decompressobj()
        data = stream.decompress(base64.b64decode(content), math.prod(shape) * _TYPE.itemsize + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not stream.eof:
        raise ValueError("the data are cut short")
    return np.frombuffer(data, _TYPE).reshape(shape)
