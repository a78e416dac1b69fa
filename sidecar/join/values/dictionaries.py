"""Trains a compression dictionary on decoys of a sample of values, and says whether it beats the one in use."""

from collections.abc import Callable, Sequence

import zstandard
from zstandard import ZstdCompressionDict, ZstdCompressionParameters, ZstdCompressor, ZstdError

from sidecar.join.values.decoys import decoys
from sidecar.join.values.layout import DECODERS, FRAMES

Compress = Callable[[bytes], bytes]
_PARAMETERS = ZstdCompressionParameters(format=FRAMES, strategy=zstandard.STRATEGY_FAST, min_match=4, write_dict_id=0)
"""Values are short and so are their repeats. On them this is both faster and smaller than zstd's default level."""
_LEAST_GAIN = 0.03
"""A dictionary is stored for ever, so it must save this share of the bytes."""


def compressor(dictionary: ZstdCompressionDict | None) -> Compress:
    return ZstdCompressor(dict_data=dictionary, compression_params=_PARAMETERS).compress


def better_dictionary(sample: Sequence[tuple[bytes, bytes]], in_use: Compress) -> bytes | None:
    """From keys and encoded entities. Two thirds of them train the dictionary, and the rest judge it."""
    judges = [encoded for _, encoded in sample[::3]]
    try:
        examples = decoys([(key, DECODERS[key[0]](encoded)) for at, (key, encoded) in enumerate(sample) if at % 3])
        typical_bytes = max(256, sum(map(len, examples)) // len(examples))
        # It is made of a few stretches, each long enough to hold whole decoys.
        dictionary = zstandard.train_dictionary(
            9 * typical_bytes, [*examples], k=3 * typical_bytes, d=6, f=16, split_point=1.0
        )
    except (ZstdError, RecursionError):  # There is too little to learn from, or an original is nested too deeply.
        return None
    before, after = (sum(map(len, map(compress, judges))) for compress in (in_use, compressor(dictionary)))
    return dictionary.as_bytes() if after < (1 - _LEAST_GAIN) * before else None
