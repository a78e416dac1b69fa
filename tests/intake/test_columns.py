import duckdb
import pytest

from sidecar.errors import SidecarError
from sidecar.intake.files import read_file
from tests.intake.reading import records
from tests.intake.test_inputs import outcomes


@pytest.fixture(params=["a.csv", "a.parquet"])
def table(request, tmp_path):
    duckdb.sql(f"""COPY (SELECT 'd1' AS id, 5 AS "REFUND") TO '{tmp_path / request.param}'""")
    return lambda **fields: records(list(read_file(outcomes(**fields), tmp_path / request.param, "mine", int)))


@pytest.mark.parametrize("field", ["value", "where"])
@pytest.mark.parametrize("expression", ["refund != null", "!refund.amount", "length(refund[?paid] || '')"])
def test_a_table_must_have_the_columns_that_decide_its_outcomes(table, field, expression):
    with pytest.raises(SidecarError, match="no column 'refund'"):
        table(**{field: f'{{ body = "{expression}" }}'})


def test_unless_they_have_a_default(table):
    assert table(value='{ body = "REFUND != null" }', where='{ body = "live", default = true }')[0]["value"] == 1
