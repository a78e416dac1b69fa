import pytest

from sidecar.evidence.audit.rounding import rounded
from sidecar.evidence.statistics import Estimate


@pytest.mark.parametrize(
    ("figure", "percent", "text"),
    [
        ((-0.018, -0.0452, 0.009217), False, "-0.02 (-0.05 to 0.01)"),
        ((0.3951, 0.3312, 0.4626), True, "40% (33% to 46%)"),
        ((0.3951, 0.3912, 0.3991), True, "39.5% (39.1% to 39.9%)"),
        ((0.04, 0.003, 0.077), False, "0.040 (0.003 to 0.077)"),  # The interval must not seem to reach 0.
        ((0.998, 0.97, 1), True, "99.8% (97.0% to 100.0%)"),
        ((0, 0, 0.12), True, "0% (0% to 12%)"),
        ((1234.56, 1100.1, 1369.02), False, "1,235 (1,100 to 1,369)"),
        ((0.00012, None, None), False, "0.00012"),
        ((None, None, None), True, "-"),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_supports(figure, percent, text):
    assert rounded(Estimate(*figure), percent=percent) == text
