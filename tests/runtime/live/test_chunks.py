"""What a partition sends is what the other reads."""

from sidecar.join.routing import encode_message, key_of
from sidecar.rules.messages import AssignOutcomes
from sidecar.runtime.live.chunks import Watermarks, decode_chunk, encode_chunks

BEFORE, AFTER = Watermarks(1, 1, 1), Watermarks(9, 5, 3)


def chunks_of(messages):
    return encode_chunks(2, 40, 1, BEFORE, AFTER, [(key_of(one), encode_message(one)) for one in messages])


def test_the_messages_of_one_key_keep_their_order_over_several_chunks_and_only_the_last_moves_the_marks():
    messages = [AssignOutcomes(5000 - number, "support", f"d{number % 7}", "c" * 1000) for number in range(3000)]
    values = chunks_of(messages)
    chunks = list(map(decode_chunk, values))
    assert [(chunk.number, chunk.watermarks) for chunk in chunks] == [
        (41, BEFORE),
        (42, BEFORE),
        (43, BEFORE),
        (44, AFTER),
    ]
    assert max(map(len, values)) < 1 << 20
    assert [(key, bytes(one)) for chunk in chunks for key, one in zip(chunk.keys, chunk.messages, strict=True)] == [
        (key_of(one), encode_message(one)) for first in range(7) for one in messages[first::7]
    ]


def test_marks_travel_with_no_messages():
    (chunk,) = map(decode_chunk, chunks_of([]))
    assert (chunk.watermarks, chunk.messages, chunk.keys) == (AFTER, [], [])
