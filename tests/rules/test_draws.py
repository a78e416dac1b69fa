DRAW = {"source": "blind_qa", "event_id": "draw-1", "definition": {"seed": 7, "strata": [{"size": 40, "p": 0.25}]}}


def test_a_draw_is_written_to_the_journal_once_however_late_it_is_sent_again(desk):
    desk.control("draw", **DRAW)
    desk.wait(days=400)
    desk.control("draw", **DRAW)
    (entry,) = desk.journal("draw")
    assert (entry.path, entry.target) == ("support", "needed")
    assert {name: getattr(entry, name) for name in DRAW} == DRAW
    assert desk.metric("records_total", type="draw", result="duplicate") == 1


def test_another_draw_under_the_same_id_is_quarantined(desk):
    desk.control("draw", **DRAW)
    desk.control("draw", **DRAW | {"definition": {"seed": 8}})
    assert (len(desk.journal("draw")), desk.open_reasons()) == (1, ["invalid"])


def test_a_draw_needs_an_id_and_a_declared_target(desk):
    desk.control("draw", **DRAW | {"event_id": None})
    desk.control("draw", **DRAW, target="other")
    assert (desk.journal("draw"), desk.open_reasons()) == ([], ["invalid", "unknown_target"])
