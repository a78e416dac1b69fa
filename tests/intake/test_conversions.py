"""Times, decimals and scores as other systems write them, by every route."""

from datetime import UTC, datetime

import pytest

from sidecar.errors import SidecarError
from tests.intake.reading import TIME, records, refusal, settings_with
from tests.intake.test_inputs import outcomes

END_OF_DAY = "2026-03-01T22:59:59.999999Z"


def timed(options):
    return outcomes(f'timezone = "Europe/Paris"\n{options}', event_time='{ column = "at" }')


@pytest.mark.parametrize(
    ("options", "spellings", "time"),
    [
        ('time_unit = "d"', [20513, 20513.0, "20513"], END_OF_DAY),
        ('time_format = "%Y%m%d"', [20260301, 20260301.0, "20260301"], END_OF_DAY),
        ('time_format = "%d%m%Y"', [1032026, 1032026.0, "01032026"], END_OF_DAY),
        ('time_format = "%Y%m%d%H%M%S"', [20260301103000, 20260301103000.0], TIME),
        ('time_format = "%d/%m/%Y %H:%M:%S.%f %z"', ["01/03/2026 04:30:00.000000900 -0500"], TIME),
        ("", ["2026-03-01 01:30:00.000 -0800", "2026-03-01 09:30:00.0 Z"], TIME),
        ('time_unit = "ms"', [1772357400000], TIME),
        ('time_unit = "ms"\ntime_is_local = true', [1772361000000, "1772361000000"], TIME),
        ("time_is_local = true", [1772361000, 1772361000000000, TIME, "2026-03-01 10:30"], TIME),
        ('time_unit = "d"\ntime_is_local = true', [20513], END_OF_DAY),
    ],
)
def test_spellings_of_a_time(send, options, spellings, time):
    settings = timed(options)
    assert {records(send(settings, {"at": one}))[0]["event_time"] for one in spellings} == {time}


@pytest.mark.parametrize(
    ("layout", "at"), [("%Y%m%d", 2026111), ("%Y%m%d%H%M%S", 202603011030), ("%Y%m%d %H%M", "20260301 130")]
)
def test_too_few_digits_are_not_guessed_at(send, layout, at):
    assert "does not match" in refusal(send(timed(f'time_format = "{layout}"'), {"at": at})).detail


@pytest.mark.parametrize(
    ("wall", "time"),
    [("2025-10-26 02:30", "2025-10-26T00:30:00Z"), ("2026-03-29 02:30", "2026-03-29T01:30:00Z")],
    ids=["repeated", "skipped"],
)
def test_where_the_clocks_change_a_local_number_is_read_as_its_text_is(send, wall, time):
    number = int(datetime.fromisoformat(wall).replace(tzinfo=UTC).timestamp())
    settings = timed("time_is_local = true")
    assert [records(send(settings, {"at": at}))[0]["event_time"] for at in (wall, number)] == [time, time]


def test_a_local_number_needs_a_zone(send):
    settings = outcomes("time_is_local = true", event_time='{ column = "at" }')
    assert "timezone" in refusal(send(settings, {"at": 1772361000})).detail


def test_a_decimal_in_base64_is_read_only_with_its_scale(send):
    settings = outcomes(value='{ column = "amount", as = "decimal", scale = 2 }')
    assert [records(send(settings, {"amount": one}))[0]["value"] for one in ("BOI=", "+x4=")] == [12.5, -12.5]
    assert 'as = "decimal"' in refusal(send(outcomes(value='{ column = "amount" }'), {"amount": "BOI="})).detail
    with pytest.raises(SidecarError, match="scale goes with"):
        outcomes(value='{ column = "amount", scale = 2 }')


def scored(lines):
    return settings_with(f"""[[inputs.mine.records]]
type = "recommendation"
path = "support"
decision_id = {{ column = "id" }}
event_time = "{TIME}"
model = "m"
model_version = 1
{lines}
""")


def test_scores_by_class(send):
    settings, scores = (
        scored('scores.cat = { column = "a" }\nscores.dog = { column = "b" }'),
        {"cat": 0.25, "dog": 0.75},
    )
    assert records(send(settings, {"a": 0.25, "b": "0.75"}))[0]["scores"] == scores
    assert "scores" not in records(send(settings, {"a": None, "b": None}))[0]
    assert "scores.dog" in refusal(send(settings, {"a": 0.25, "b": None})).detail
    assert "scores.dog" in refusal(send(settings, {"a": 0.25, "b": "high"})).detail
    whole = scored('scores = { column = "p" }')
    assert records(send(whole, {"p": '{"cat": 0.25, "dog": 0.75}'}))[0]["scores"] == scores
