from sidecar.runtime.live import compute_lock


def test_a_turn_that_never_ends_is_not_waited_for_nor_ended_by_another():
    with compute_lock.compute_lock():
        compute_lock.compute_lock().close()
        assert compute_lock._LOCK.locked()
    assert not compute_lock._LOCK.locked()
