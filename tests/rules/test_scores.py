import msgspec
import pytest
from xxhash import xxh3_64_intdigest

from sidecar.intake.native import parse_json
from sidecar.rules.ledger import to_json
from sidecar.rules.records import Origin, Recommendation, digest
from tests.rules.desk import START

SCORES = {"cat": 0.7, "dog": 0.3, "fox": 0}


def test_scores_reach_the_label_for_live_and_shadow_models(desk):
    desk.decide("d1")
    desk.recommend("d1", model_version="v2", shadow=True, scores=SCORES)
    assert desk.label("d1").other_recommendations[0].scores == SCORES
    desk.recommend("d2", scores=SCORES)
    desk.select("d2")
    desk.act("d2")
    assert desk.label("d2").recommendation.scores == SCORES


def test_a_retry_with_other_scores_is_a_conflict_and_their_order_does_not_count(desk):
    desk.recommend("d1", scores=SCORES)
    desk.recommend("d1", scores=dict(reversed(SCORES.items())))
    assert desk.open_reasons() == []
    desk.recommend("d1", scores=SCORES | {"fox": 0.1})
    assert "conflict" in desk.open_reasons()


@pytest.mark.parametrize("scores", [[0.7, 0.3], {"cat": "high"}])
def test_scores_that_are_not_a_map_of_numbers_are_refused(desk, scores):
    desk.recommend("d1", scores=scores)
    (entry,) = desk.open_entries()
    assert entry.reason == "invalid" and "scores" in entry.detail


@pytest.mark.parametrize("scores", [None, {}, {"cat": None}])
def test_a_recommendation_without_scores_keeps_its_digest_and_its_label_keeps_its_bytes(desk, scores):
    record = desk.record("recommendation", "d1", model="m", model_version="v1", score=0.5, scores=scores)
    parsed = parse_json(to_json(record), Origin("events", -1, 1), START, None).record
    in_format_1 = msgspec.msgpack.encode([1, START, None, None, "m", "v1", 0.5, *[None] * 4, False, *[None] * 3])
    assert msgspec.msgpack.decode(in_format_1, type=Recommendation) == parsed
    assert digest(parsed) == xxh3_64_intdigest(in_format_1)
    desk.send(record)
    desk.select("d1")
    desk.act("d1")
    assert desk.label("d1").recommendation.score == 0.5
    assert not any(b"scores" in value for _, _, value in desk.outputs)
