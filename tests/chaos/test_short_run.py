import pytest

from tests.chaos.faults import FAULTS
from tests.chaos.run import Plan, run
from tests.chaos.store_faults import FAULTS_OF_A_STORE


@pytest.mark.server
@pytest.mark.timeout(700)
def test_one_fault_of_every_kind_loses_and_repeats_nothing(tmp_path):
    result = run(tmp_path, 1, Plan(brokers=1, faults=1, records=5000, cases_per_second=10))
    assert result.findings == []
    assert result.faults.keys() == {*FAULTS, *FAULTS_OF_A_STORE["redis"], "input days behind"}
    assert result.labels > 1000
