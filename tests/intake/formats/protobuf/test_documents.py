"""What the fields of a message are read as."""

import pytest

from sidecar.intake.formats import decoders
from sidecar.parsing.faults import TooLarge, Undecodable
from tests.intake.formats.protobuf.shop import AT, CLOSED, FROM_FILES, OUTCOME, bare, message, settings_in
from tests.intake.reading import TIME, read, records, refusal

LENIENT = FROM_FILES + "accept_unknown_fields = true"


@pytest.fixture
def decode(tmp_path):
    def run(data, name="shop.Closed", own=FROM_FILES):
        settings = settings_in(tmp_path, own.replace("shop.Closed", name))
        return decoders.for_values(settings.registry, settings.inputs["closed"]).decode(data)

    return run


@pytest.fixture
def mapped(tmp_path):
    def run(data, own=FROM_FILES, **fields):
        return read(settings_in(tmp_path, own, **fields), bare(data) if isinstance(data, str) else data, ["closed"])

    return run


@pytest.mark.parametrize(
    ("field", "text", "value"),
    [
        ("escalated", "escalated: true", 1),
        ("escalated", "escalated: false", 0),
        ("debt", "debt: 0", 0),
        ("score", "score: 0", 0),
        ("checked", "checked: false", 0),
        ("wrapped", "wrapped { value: false }", 0),
        ("stars", "stars: 0", 0),
    ],
)
def test_a_zero_is_a_value(mapped, field, text, value):
    assert records(mapped(CLOSED + text, value=f'{{ body = "{field}" }}')) == [OUTCOME | {"value": value}]


@pytest.mark.parametrize(
    "source",
    [
        'body = "checked"',
        'body = "wrapped"',
        'body = "stars"',
        'body = "agent.queue"',
        'body = "verdict", values = { ESCALATED = 1 }, otherwise = 0',
    ],
)
def test_what_was_not_set_is_not_a_zero(mapped, source):
    item = refusal(mapped(CLOSED + 'excuse: "late"', value=f"{{ {source} }}"))
    assert (item.decision_id, "nothing there" in item.detail) == ("d1", True)


@pytest.mark.parametrize("time", ["", "closedAt {}", "closedAt { seconds: -62135596800 }"])
def test_an_empty_time_is_no_time(mapped, time):
    assert "Correct event_time" in refusal(mapped(f'ticket: "d1" {time}')).detail


def test_an_id_that_was_not_set_is_no_id(mapped):
    assert refusal(mapped(AT)).decision_id is None
    assert refusal(mapped(AT, decision_id='{ body = "big_id" }')).decision_id is None
    assert records(mapped(CLOSED, case_id='{ first = [{ column = "bigId" }] }')) == [OUTCOME | {"value": 0}]


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        ('body = "big_id"', "big_id: 18446744073709551615", "18446744073709551615"),
        ('body = "debt"', "debt: -9007199254740993", "-9007199254740993"),
        ('body = "big_id", default = 0', "", "0"),
        ('join = [{ body = "ticket" }, { body = "big_id" }]', "", "d1:0"),
    ],
)
def test_numbers_as_ids(mapped, source, text, expected):
    assert records(mapped(CLOSED + text, decision_id=f"{{ {source} }}"))[0]["decision_id"] == expected


def test_a_date_is_a_whole_day_and_half_a_date_is_none(mapped):
    own, day = FROM_FILES + 'timezone = "UTC"', '{ body = "day" }'
    [record] = records(mapped(CLOSED + "day { year: 2026 month: 3 day: 4 }", own, event_time=day))
    assert (record["day_start"], record["event_time"]) == ("2026-03-04T00:00:00Z", "2026-03-04T23:59:59.999999Z")
    assert "event_time" in refusal(mapped(CLOSED + "day { year: 2026 month: 3 }", own, event_time=day)).detail


def test_every_type(decode):
    one = message("""
        ticket: "é" closedAt { seconds: 1772357400 nanos: 123456789 } verdict: FINE agent { queue: EXPERT }
        score: 0.1 blob: "\\377" by_rank { key: -1 value: 0.3 } by_rank { key: 0 } by_flag { key: true value: FINE }
        took { seconds: -1 nanos: -500000000 } payload { [type.googleapis.com/shop.Agent] { name: "ann" } } counts: 0
    """)
    extra = {"id": 9041, "p": 0.5, "none": None, "empty": "", "list": [False, {"a": []}]}
    one.extra.update(extra)
    document = decode(one.SerializeToString())
    assert type(document["extra"]["id"]) is int
    assert document == {
        "@type": "shop.Closed",
        "ticket": "é",
        "closedAt": "2026-03-01T09:30:00.123456Z",
        "escalated": False,
        "verdict": "FINE",
        "agent": {"queue": "SPECIALIST"},
        "big_id": 0,
        "debt": 0,
        "score": 0.1,
        "blob": "/w==",
        "by_rank": {"-1": 0.3, "0": 0},
        "by_flag": {"true": "FINE"},
        "children": [],
        "took": -1.5,
        "extra": extra,
        "payload": {"@type": "shop.Agent", "name": "ann", "queue": "GENERAL"},
        "counts": [0],
    }


@pytest.mark.parametrize("value", ["0.91", "1", "16777216", "3.4028235e38", "0.33333334", "-inf"])
def test_a_float_is_what_its_producer_wrote(decode, value):
    assert decode(bare(f"score: {value}"))["score"] == float(value)


def test_an_any_of_an_unknown_type_has_only_its_name(decode):
    data = bare('payload { type_url: "x/other.Thing" value: "\\010\\001" }')
    assert decode(data)["payload"] == {"@type": "other.Thing"}


def test_a_decimal_of_kafka_connect(decode):
    assert decode(bare('amount { value: "\\373\\036" scale: 2 }', "shop.Refund"), "shop.Refund")["amount"] == -12.5


def test_proto2(decode):
    data = bare('ticket: "" Part { n: 1 }', "shop.Old")
    extension = b"\xa0\x06\x01"
    assert decode(data + extension, "shop.Old") == {"@type": "shop.Old", "ticket": "", "part": [{"n": 1}]}
    with pytest.raises(Undecodable, match=r"the value 9 of shop\.Size"):
        decode(b"\x18\x09", "shop.Old")
    with pytest.raises(Undecodable, match="not UTF-8"):
        decode(b"\x0a\x01\xff", "shop.Old")


@pytest.mark.parametrize("own", [FROM_FILES, LENIENT])
def test_another_type_that_parses_is_not_read_as_a_zero(mapped, own):
    data = bare(CLOSED + 'why: "angry"', "shop.Reopened")
    assert message("").FromString(data).escalated is False
    item = refusal(mapped(data, own))
    assert "It is not a shop.Closed: its field number 3" in item.detail
    assert (item.record_type, item.decision_id) == ("outcome", "d1")


def test_what_the_schema_lacks_is_refused_unless_it_is_accepted(mapped, decode):
    field_40, reserved_30, verdict_7 = b"\xc0\x02\x01", b"\xf0\x01\x01", b"\x40\x07"
    assert "field number 40 of shop.Closed" in refusal(mapped(bare(CLOSED) + field_40)).detail
    assert "the value 7 of shop.Verdict" in refusal(mapped(bare(CLOSED) + verdict_7)).detail
    assert records(mapped(bare(CLOSED) + reserved_30)) == [OUTCOME | {"value": 0}]
    assert records(mapped(bare(CLOSED) + field_40, LENIENT)) == [OUTCOME | {"value": 0}]
    assert decode(verdict_7, own=LENIENT)["verdict"] == 7


@pytest.mark.parametrize("text", ["closedAt { seconds: 1772357400000 }", "day { year: 2026 month: 2 day: 30 }"])
def test_a_time_that_cannot_be_still_names_its_decision(mapped, text):
    item = refusal(mapped('ticket: "d1" ' + text))
    assert (item.decision_id, "not valid" in item.detail) == ("d1", True)


def test_a_filter_does_not_drop_a_damaged_message_by_a_zero_that_may_have_been_lost(mapped):
    own = FROM_FILES + 'where = { body = "debt", one_of = [500] }'
    assert refusal(mapped(bare(CLOSED + "debt: 500")[:-1], own)).decision_id == "d1"
    assert refusal(mapped(bare(CLOSED + "debt: 1 score: 1")[:-1], own), "undecodable").decision_id is None


def test_a_message_that_is_too_large_still_names_its_decision(mapped):
    one = message(CLOSED)
    one.blob = bytes(1 << 20)
    item = refusal(mapped(one.SerializeToString()), "too_large")
    assert (item.decision_id, item.target) == ("d1", "needed")


def test_json_in_a_struct_may_be_nested_as_deep_as_in_a_record(decode):
    def nested(depth):
        one, inner = message(CLOSED), {"a": 1}
        for _ in range(depth - 1):
            inner = {"a": inner}
        one.extra.update(inner)
        return one.SerializeToString()

    assert decode(nested(31))["closedAt"] == TIME
    with pytest.raises(TooLarge, match="nested"):
        decode(nested(33))
