import pytest

from tests.chaos.run import Plan, run


@pytest.mark.server
def test_workers_go_on_without_one_broker_of_three(tmp_path):
    result = run(
        tmp_path, 1, Plan(brokers=3, faults=1, records=1000, cases_per_second=5, kinds=("kill -9 one broker",))
    )
    assert result.findings == []
    assert result.faults["kill -9 one broker"] == 1
    assert result.labels > 200
