"""Judges every label on its first days alone, so that young decisions and old ones can be compared.

Each label is built again by the sidecar's own rules, as if the window were that short for every source.
"""

from datetime import datetime, timedelta
from typing import Any

import msgspec
import numpy as np
from duckdb import DuckDBPyConnection as Database

from sidecar.evidence.loading import Loader
from sidecar.ledger.only import Only
from sidecar.rules import mature_gaps, ticks
from sidecar.rules.codes import ObservationState, Reason
from sidecar.rules.coverage import Coverage, Run, Span, contains
from sidecar.rules.ledger import Label, OutcomeOut, Reading, to_json
from sidecar.rules.readings import RANK, Counted, Evidence, observe
from sidecar.rules.records import StoredRecord, is_operators_vouch
from sidecar.rules.rulebook import PathRules
from sidecar.rules.values import read_value
from sidecar.rules.view import View, in_force, view_of

JOURNAL_TYPES = ("heartbeat", "outage", "load")
_WORKED_OUT_AGAIN = (Reason.FEED_OUTAGE, Reason.UNKNOWN_ACTION, Reason.DISPUTED, Reason.AMBIGUOUS)
_REFUSALS = (
    *(Reason.INVALID, Reason.TOO_LARGE, Reason.FUTURE_TIME),
    *(Reason.OUTCOME_BEFORE_DECISION, Reason.UNKNOWN_CORRECTION),
)
_decode = msgspec.json.Decoder(Label).decode


def rejudge(database: Database, loader: Loader, path: PathRules, name: str, as_of: datetime, age: timedelta) -> None:
    """Have the loader judge each label again. It needs `journal` and `quarantine`. No such label is eligible."""
    # An outcome of any decision shows that its source was reporting.
    loader.load("heard", ["outcomes.source", "outcomes.event_time", "outcomes.recorded_time"], Only())
    judge = _Judge(database, path, name, as_of, age)
    database.execute("DROP TABLE heard")
    loader.rejudge = lambda line: to_json(judge.label(_decode(line)))


class _Feed:
    """What the ledger shows of when a source was reporting. A loaded file may be one of ten, so it shows nothing."""

    def __init__(self, database: Database, path: PathRules, source: str, pause: timedelta) -> None:
        names = [source, *(earlier for earlier, now in path.renamed.items() if now == source)]
        ours = "FROM journal WHERE path = $path AND list_contains($names::VARCHAR[], source)"
        parameters = {"path": path.name, "names": names}
        times: Any = database.execute(
            f"""SELECT epoch_us(least(event_time, recorded_time)) AS time {ours} AND type = 'heartbeat'
                UNION SELECT epoch_us(least(o.event_time, o.recorded_time)) FROM (SELECT unnest(outcomes) o FROM heard)
                WHERE list_contains($names::VARCHAR[], o.source)
                AND NOT EXISTS (SELECT 1 {ours} AND type = 'load' AND o.recorded_time BETWEEN since AND event_time)
                ORDER BY time""",
            parameters,
        ).fetchnumpy()["time"]
        longest = pause // ticks.MICROSECOND
        runs = np.split(times, np.flatnonzero(np.diff(times) > longest) + 1) if len(times) else []
        self.coverage = Coverage([Run(int(run[0]), int(run[-1])) for run in runs])
        for kind, start, end, recorded, event_id, topic in database.execute(
            f"""SELECT type, epoch_us(since), epoch_us(event_time), epoch_us(recorded_time), event_id, topic {ours}
                AND type IN ('heartbeat', 'outage') AND since IS NOT NULL ORDER BY recorded_time, type""",
            parameters,
        ).fetchall():
            if kind == "outage":
                (self.coverage.losses if topic else self.coverage.outages).append(Span(start, end))
            else:
                end = recorded if end - recorded > path.clock_skew // ticks.MICROSECOND else end
                self.coverage.vouch(Span(start, end), by_operator=is_operators_vouch(event_id))
        self.covered = self.coverage.covered(longest)
        self.heard = max([*times[-1:], *(span.end for span in self.coverage.vouched)], default=0)


class _Judge:
    def __init__(self, database: Database, path: PathRules, name: str, as_of: datetime, age: timedelta) -> None:
        self.path, self.name, self.target, self.as_of, self.age = path, name, path.targets[name], as_of, age
        window = path.window_versions[-1][name]
        self.feeds = {key: _Feed(database, path, key, one.pause(window)) for key, one in self.target.sources.items()}
        refused = database.execute(
            """SELECT decision_id, case_id FROM quarantine WHERE path = ? AND coalesce(target = ?, true)
               AND record_type IN ('outcome', 'action') AND list_contains(?::VARCHAR[], reason)""",
            [path.name, name, list(map(str, _REFUSALS))],
        ).fetchall()
        self.refused_decisions = {decision for decision, _ in refused}
        self.refused_cases = {case for decision, case in refused if decision is None}

    def label(self, label: Label) -> Label:
        end = min(label.window_end, label.decision_time + self.age)
        actions: Any = [StoredRecord(one, one.recorded_time, None) for one in label.actions]  # type: ignore
        evidence, reading = self._evidence(label, end), None
        gaps = [gap for gap in label.gaps if gap not in _WORKED_OUT_AGAIN]
        if label.observation_state == ObservationState.IMMATURE and not self._has_matured(end):
            state, readings = ObservationState.IMMATURE, []
        else:
            view, unlisted = view_of(self.target, label.decision, actions, end)  # type: ignore[arg-type]
            readings = evidence.readings(self.target, read_silence=view is View.OPEN)
            state, reading = observe(self.target, readings, blocked=view is not View.OPEN)
            if view is View.UNCLEAR and state == ObservationState.CENSORED and unlisted:
                gaps.append(Reason.UNKNOWN_ACTION)
            gaps += self._doubts(label, end, state, readings, evidence)
            if gaps:
                state, reading = ObservationState.UNKNOWN, None
        if actions:
            label.action = in_force(actions, end)[-1].action
            selected = label.decision and label.decision.selected
            recommended = label.recommendation and label.recommendation.recommended
            label.overridden = selected not in (None, label.action, *self.path.defers)
            label.disagrees = recommended not in (None, label.action)
        label.value, label.source, label.basis = (
            (reading.value, reading.source, reading.basis) if reading else [None] * 3
        )
        label.observation_state, label.readings, label.window_end = state, readings, end
        label.gaps, label.traceable, label.eligible = gaps, not gaps, False
        return label

    def _has_matured(self, end: datetime) -> bool:
        heard = all(self.feeds[source].heard >= ticks.micros(end) for source in self.target.silent)
        return heard and end + self.target.grace < self.as_of

    def _evidence(self, label: Label, end: datetime) -> Evidence:
        """A label lists each outcome followed by its corrections, and marks the one that stands as counted."""
        standing: list[tuple[OutcomeOut, OutcomeOut]] = []
        for one in label.outcomes:
            if one.counted and one.corrects is not None and standing:
                standing[-1] = standing[-1][0], one
            elif one.counted:
                standing.append((one, one))
        evidence = Evidence()
        for original, last in standing:
            value = None if last.value is None else read_value(self.target.type, self.target.classes, last.value)
            if value is not None and (original.day_start or original.event_time) <= end:
                counted = Counted(value, original.saw_model_output or last.saw_model_output, original, True)  # type: ignore[arg-type]
                evidence.counted.setdefault(self.path.source_name(original.source), []).append(counted)
        return evidence

    def _doubts(
        self, label: Label, end: datetime, state: ObservationState, readings: list[Reading], evidence: Evidence
    ) -> list[str]:
        gaps: list[str] = list(mature_gaps.of_readings(self.path, self.name, state, readings, evidence))
        if Reason.AMBIGUOUS in label.gaps and evidence.counted:  # The label does not say which corrections tied.
            gaps.append(Reason.AMBIGUOUS)
        if label.observation_state == ObservationState.IMMATURE and (
            label.decision_id in self.refused_decisions or label.case_id in self.refused_cases
        ):
            gaps.append(Reason.UNUSABLE_RECORD)
        days = Span(ticks.micros(label.decision_time), ticks.micros(end))
        for name, source in self.target.sources.items():
            # The sidecar has checked the whole window for each source that could have changed the mature label.
            checked = RANK[source.kind] <= RANK.get(label.observation_state, -1)
            if RANK[source.kind] <= RANK[state] and not checked:
                feed = self.feeds[name]
                if feed.coverage.lost_within(days) or (
                    name in self.target.silent and not contains(feed.covered, *days)
                ):
                    gaps.append(Reason.FEED_OUTAGE)
        return list(dict.fromkeys(gaps))
