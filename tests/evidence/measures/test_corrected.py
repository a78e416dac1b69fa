import pytest

from sidecar.evidence.measures.corrected import corrected_outcome_rate
from sidecar.evidence.measures.run import headline


def fill(desk, review):
    """Half of 400 decisions are censored. The need is 10% among those in view and 50% among the others."""
    for n in range(400):
        hidden, truth = n >= 200, int(n % 100 < (50 if n >= 200 else 10))
        desk.decide(n, truth, selected="general" if hidden else "specialist")
        if (fields := review(n, hidden)) is not None:
            desk.outcome(n, truth, **{"source": "blind"} | fields)
    return desk.replay().cohort()


def test_drawn_labels_count_once_and_stand_for_the_censored_ones(desk):
    with fill(desk, lambda n, _: {"sample_probability": 0.2} if n % 5 == 0 else None) as cohort:
        rate, note = corrected_outcome_rate(cohort)
        assert (rate.value, rate.denominator, rate.cases, note) == (pytest.approx(0.3), 400, 80, None)
        assert headline(cohort)["outcome_rate"].value == pytest.approx(0.3)


@pytest.mark.parametrize(
    "review",
    [
        lambda n, hidden: {"sample_probability": 0.2} if n % 5 == 0 and not hidden else None,
        lambda n, hidden: {} if n % 5 == 0 else None,
        lambda n, hidden: {"sample_probability": 0.02} if n % 50 == 0 else None,
    ],
    ids=["the censored had no chance", "nobody knows how they were chosen", "too few"],
)
def test_a_sample_that_cannot_stand_for_every_label_gives_no_rate(desk, review):
    with fill(desk, review) as cohort:
        rate, note = corrected_outcome_rate(cohort)
    assert rate.value is None and note.startswith("There is no corrected rate")


def test_a_few_labels_that_nobody_reviewed_could_be_anything(desk):
    with fill(desk, lambda n, _: {} if not 200 <= n < 230 else None) as cohort:
        rate, note = corrected_outcome_rate(cohort)
    assert rate.high > rate.value + 30 / 400
    assert "only about 92% of the mature labels" in note
