"""A ledger with all that makes it hard to read only a period: labels that move to another day, reused ids, erasures,
withdrawals of consent, quarantined outcomes, and draws whose reviews lie on many days."""

import json
import random
from datetime import datetime, timedelta

from tests.evidence.desk import Desk, day
from tests.traffic import Traffic, settings_text

UNIT = timedelta(hours=6)
SEASONS, LAST_DAY = (0, 16), 34


def untidy_desk(folder, seed, cases=60):
    desk, chance = Desk(folder, settings_text(UNIT, keep='"1d"')), random.Random(seed)
    desk.records = []

    def send(kind, at, **fields):
        desk.send(kind, at, **{"path": "desk"} | fields)

    def review(name, at, stratum):
        outcome = {"target": "needed", "source": "blind", "value": chance.randrange(2), "sample_probability": 0.5}
        send("outcome", at, decision_id=name, event_id=stratum, **outcome)

    for season in SEASONS:  # The second has the ids of the first, which are forgotten by then.
        sent = Traffic(seed + season, UNIT).generate(cases, 16, day(season))
        desk.records += [record | {"recorded_time": time.isoformat()} for time, record in sent]
        decided = {
            record["decision_id"]: (time - day(0)) / timedelta(days=1)
            for _, record in sent
            if (record["type"], record.get("path")) == ("decision", "desk")
            and (time := datetime.fromisoformat(record["event_time"]))
        }
        for first, last in ((season, season + 3), (season + 2, season + 5)):
            frame = [name for name, at in decided.items() if first <= at <= last]
            drawn, stratum = frame[::2], f"draw-{first}-0"
            sizes = dict.fromkeys(("population", "draw_population"), len(frame))
            sizes |= dict.fromkeys(("size", "draw_size"), len(drawn))
            span = {"first_decision": day(first).isoformat(), "last_decision": day(last).isoformat()}
            definition = {"draw": str(first)} | sizes | span
            send("draw", first, target="needed", source="blind", event_id=stratum, definition=definition)
            for name in drawn[1:]:
                review(name, decided[name] + 1, stratum)
        # Each is recommended on one day and decided on another, of which the ledger hears late.
        for number, (recommended, at) in enumerate([(0.9, 1.1), (2.1, 1.9), (0.5, 3.5), (3.99, 4.01)]):
            name = f"moved-{number}"
            send("recommendation", season + recommended, decision_id=name, model="m", model_version=7, score=0.4)
            late = day(season + max(at, recommended) + 1).isoformat()
            send("decision", season + at, decision_id=name, selected="specialist", recorded_time=late)
            review(name, season + max(at, recommended) + 1.1, f"draw-{season}-0")
        late = {"target": "needed", "source": "helpdesk", "value": 1}
        for name in chance.sample(sorted(decided), 3):
            send("outcome", season + 12, decision_id=name, consent=False, **late)
            send("outcome", season + 12, case_id=chance.choice(sorted(decided)).split("-")[0], consent=False, **late)
            send("outcome", season + 12, decision_id=chance.choice(sorted(decided)), **late | {"source": "blind"})
            send("outcome", season + 2, decision_id=name, **late | {"path": "dsek"})
    for name in chance.sample(sorted(decided), 3):
        send("erasure", LAST_DAY - 3, decision_id=name)
        send("erasure", LAST_DAY - 3, case_id=chance.choice(sorted(decided)).split("-")[0])
    send("decision", 2, decision_id="shared", case_id="first", selected="general")
    send("decision", 18, decision_id="shared", case_id="second", selected="general")
    send("erasure", LAST_DAY - 2, case_id="first")
    return desk.replay(LAST_DAY, purge=False)


def rounded(text):
    """Sums depend on their order."""
    return json.loads(text, parse_float=lambda number: float(f"{round(float(number), 9):.8g}"))
