"""An array of small whole numbers as one line of text, so that a config can carry it along."""

import base64
import math
import zlib

import numpy as np

_TYPE = np.dtype("<u2")
_MOST_NUMBERS = 2**23


def packed(array: np.ndarray) -> str:
    content = base64.b64encode(zlib.compress(array.astype(_TYPE).tobytes())).decode()
    return f"{'x'.join(map(str, array.shape))}/{content}"


def unpacked(text: str) -> np.ndarray:
    """Raises ValueError unless it is what `packed` gave."""
    size, _, content = text.partition("/")
    shape = [int(length) for length in size.split("x")]
    if not 0 < math.prod(shape) <= _MOST_NUMBERS:
        raise ValueError("it has no size that an array here may have")
    try:
        stream = zlib.decompressobj()
        data = stream.decompress(base64.b64decode(content), math.prod(shape) * _TYPE.itemsize + 1)
    except zlib.error as error:
        raise ValueError(str(error)) from None
    if not stream.eof:
        raise ValueError("it is cut short")
    return np.frombuffer(data, _TYPE).reshape(shape)
