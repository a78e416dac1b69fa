import pytest

from sidecar.parsing.decimals import from_base64


@pytest.mark.parametrize(
    ("value", "scale", "number"),
    [
        *[("BOI=", 2, 12.5), ("+x4=", 2, -12.5), ("AA==", 2, 0), ("AMg=", 2, 2), ("/w==", 0, -1), ("Bw==", -2, 700)],
        *[(b"\x04\xe2", 2, 12.5), ({"scale": 3, "value": "BOI="}, 2, 1.25), (12.5, 2, 12.5), ("Aw==", 1, 0.3)],
    ],
)
def test_a_decimal_is_a_signed_integer_with_a_scale(value, scale, number):
    assert (found := from_base64(value, scale), type(found)) == (number, type(number))


@pytest.mark.parametrize("value", ["", "12.50", "BOI", "é", True, [], "A" * 400, {"scale": 10**9, "value": "BOI="}])
def test_what_is_no_decimal_is_refused(value):
    with pytest.raises(ValueError, match="decimal"):
        from_base64(value, 2)


def test_a_scale_is_never_guessed():
    with pytest.raises(ValueError, match="set scale"):
        from_base64("BOI=", None)
