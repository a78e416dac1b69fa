"""Replays the inventory: its records go to the engine, and its other steps are carried out between them."""

from collections import Counter
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sidecar.ledger.folder.reader import FolderLedger
from sidecar.ledger.holds import Misplaced, read_holds
from sidecar.ledger.lines import lines_of
from sidecar.operate.rebuild.from_journal import subject_of
from sidecar.operate.rebuild.inventory import Inventory
from sidecar.operate.rebuild.source import Cut
from sidecar.operate.rebuild.steps import Check, Doubt, Lack, Loaded, Loss, Note, Proof, Resolve, Step
from sidecar.rules import mature_gaps, ticks
from sidecar.rules.codes import EntryStatus, Ineligibility, Reason
from sidecar.rules.coverage import Run, contains
from sidecar.rules.entities import DecisionState, FeedState, case_key, decision_key, feed_key
from sidecar.rules.label_builder import LabelBuilder, defining_record
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, TRAINING, JournalEntry, Output, to_json
from sidecar.rules.loads import LoadCounts
from sidecar.rules.messages import Arrival, AssignOutcomes, CoverageDeclaration, Refusal, SourceProgress
from sidecar.rules.records import Origin, Outcome, Resolution, digest
from sidecar.runtime.replay.join import Join

_ADVICE = ": have the producer send this decision's or case's outcomes again, or dismiss this entry."
_COPIED = (b'["erasure"', b'["withdrawal"')


class Rejoin(Join[Step]):
    keeps_state = True

    def __init__(self, inventory: Inventory, cut: Cut, folder: Path) -> None:
        super().__init__(inventory.settings, folder)
        self._inventory, self._cut, self._last_tick = inventory, cut, ticks.reached(cut.clock)
        self.engine.context.kept_until = self._kept_until
        self._watches = bool(inventory.sql("SELECT 1 FROM watched").fetchone())
        self._waiting: dict[bytes, Resolve] = {}
        self._opened: list[Resolve] = []
        self.doubts = Counter[Lack]()

    def finish(self, clock: datetime | None, inputs: list[tuple[str, str | None]]) -> None:
        self._advance(self._last_tick - 1)
        self._keep_renewals()
        self._write()
        self._resolve_opened(self._cut.clock)
        super().finish(clock, inputs)

    def _advance(self, tick: int) -> None:
        """The records that are later than the cut's clock are applied ahead of it, as on Kafka."""
        super()._advance(min(tick, self._last_tick))

    def _take(self, items: list[Step]) -> None:
        if not items or (items[0].recorded > self._cut.latest and not self._cut.inputs):
            return
        records = [item for item in items if isinstance(item, (Arrival, Refusal))]
        for item in records if self._inventory.loaded else ():
            if type(item) is Arrival and type(item.record) is Outcome:
                item.covers = not self._was_loaded(item, item.record)
        if records:
            self._receive(records)
        for step in items if len(records) < len(items) else ():
            if type(step) is Proof:
                self._prove(step)
            elif type(step) is Loaded:
                self._mark_loaded(step)
            elif type(step) is Note:
                self._files[JOURNAL].write(step.raw + b"\n")
            elif type(step) is Loss:
                tick, seen = ticks.reached(step.recorded), digest(step)
                self._receive([CoverageDeclaration(tick, step.path, step.source, step.span, True, seen, True)])
            elif isinstance(step, (Check, Doubt, Resolve)):
                self._advance(self.engine.tick)  # So that cases have assigned their outcomes.
                if isinstance(step, Resolve):
                    self._resolve(step)
                else:
                    self._check(step) if isinstance(step, Check) else self._doubt(step)
        self._resolve_opened(items[0].recorded)

    def _was_loaded(self, arrival: Arrival, outcome: Outcome) -> bool:
        """A quarantine entry is dated by its load, so for a record from a file the event time is tried too."""
        spans = self._inventory.loaded[arrival.path, self._inventory.source_name(arrival.path, outcome.source)]
        is_from_file = arrival.origin.partition < 0 and arrival.origin.source != LABELS
        times = [arrival.recorded, outcome.event_time] if is_from_file else [arrival.recorded]
        return any(contains(spans, time, time) for time in map(ticks.micros, times))

    def _mark_loaded(self, step: Loaded) -> None:
        engine, key = self.engine, decision_key(step.path, step.decision_id)
        if engine.state.read(key):
            engine.state.change(key, DecisionState).loaded = step.tick
            if not engine.context.loads:  # Only in a ledger that has had a load does a vouch look for such labels.
                engine.context.loads[step.tick] = LoadCounts(step.tick)

    def _keep_renewals(self) -> None:
        """Only the old state tells which heartbeats came in loads, and so count for the decisions that did."""
        for key, old in self._inventory.feeds.items():
            if self.engine.state.read(key):
                feed = self.engine.state.change(key, FeedState)
                feed.first_tick = max(feed.first_tick, old.first_tick)
                feed.renewals = [one for one in old.renewals if one.is_applied] + feed.renewals

    def _kept_until(self, path: str, decision_id: str) -> int:
        query = "SELECT max(kept_until) FROM decisions WHERE holder = ? AND since <= ?"
        return self._inventory.sql(query, decision_key(path, decision_id), self.engine.tick // 2).fetchone()[0] or 0

    def _prove(self, proof: Proof) -> None:
        """Add only what the reports that were found do not show."""
        facts, path, tick = self.engine.facts, proof.path, ticks.reached(proof.recorded)
        for source in proof.heard:
            if (heard := facts.heard(path, source)) is None or ticks.micros(heard) < proof.window.end:
                feed = self.engine.state.read(feed_key(path, source)) or FeedState()
                nothing_new = feed.coverage.runs[:1] or [Run(0, 0)]  # With no run, it would count as a report.
                self._receive(
                    [SourceProgress(tick, path, source, ticks.from_micros(proof.window.end), tick, nothing_new)]
                )
        for source, pause in proof.covered:
            if facts.hole(path, source, pause, proof.window):
                self._receive([CoverageDeclaration(tick, path, source, proof.window, False, digest(proof))])

    def _check(self, check: Check) -> None:
        engine, key = self.engine, decision_key(check.path, check.decision_id)
        state: DecisionState | None = engine.state.read(key)
        if state is None or state.membership is None:
            return
        case_id, path, name = state.membership.case_id, engine.rules.paths[check.path], check.target
        query = "SELECT 1 FROM mended WHERE holder IN (?, ?) AND gap = ?"
        if self._inventory.sql(query, key, case_key(path.name, case_id), check.flaw).fetchone():
            return
        builder = LabelBuilder(engine.context, path, check.decision_id, state)
        evidence = builder.evidence(name, end := builder.decision_time + path.window_versions[-1][name])
        label = builder.label(name, end, False, evidence, builder.gaps_of(name, evidence))
        if check.flaw in (*label.gaps, *label.ineligible):
            return
        if check.flaw in (Reason.TOO_LARGE, Ineligibility.NO_CONSENT):
            state = engine.state.change(key, DecisionState)
            if check.flaw == Reason.TOO_LARGE:
                state.overflow = True
            elif first := defining_record(state):
                first.withdrawn = True
            # An empty assignment has the decision derived again.
            self._receive([AssignOutcomes(ticks.reached(check.recorded), path.name, check.decision_id, case_id)])
        elif not mature_gaps.unusable_record(path, name, check.decision_id, state):
            ids = {"path": path.name, "decision_id": check.decision_id}
            self._doubt(Doubt(recorded=check.recorded, **ids, case_id=None, target=name, lack=Lack.CAUSE))  # type: ignore[arg-type]

    def _doubt(self, doubt: Doubt) -> None:
        path, decision_id, case_id = doubt.path, doubt.decision_id, None if doubt.decision_id else doubt.case_id
        state = self.engine.state.read(
            decision_key(path, decision_id) if decision_id else case_key(path, case_id or "")
        )
        if (doubt.if_open or doubt.if_joined) and not (state and (state.membership if decision_id else state.members)):
            return
        if doubt.if_joined and not any(not one.due and digest(one.record) == doubt.if_joined for one in state.outcomes):
            return
        # The origin makes the entry's id, so it is the same in every rebuild.
        origin = Origin("rebuild", -1, digest((path, decision_id, case_id, doubt.target, doubt.lack.name)) >> 12)
        if path in self.engine.rules.paths and not (state and any(one.origin == origin for one in state.unusable)):
            self.doubts[doubt.lack] += 1
            names = path, decision_id, case_id, doubt.target
            detail = doubt.lack.value + _ADVICE
            self._receive([Refusal(doubt.recorded, origin, b"", Reason.INVALID, detail, "outcome", *names)])

    def _resolve(self, step: Resolve) -> None:
        """The entry is the new ledger's own, which may have another reason than the old one, or not be open at all."""
        self._write()
        name = step.quarantine_id.encode()
        line = self._inventory.sql("SELECT entry FROM watched WHERE id = ?", name).fetchone()[0]
        if line and (entry := msgspec.json.decode(line))["status"] == EntryStatus.OPEN:
            bare = entry | {"record": None, "record_encoding": None}
            resolution = Resolution(step.event_time, None, bare, step.reason)
            self._receive([Arrival(step.recorded, Origin(JOURNAL, 0, 0), b"", "", None, resolution, 0)])
        elif step.waits and not line:
            self._waiting[name] = step

    def _resolve_opened(self, time: datetime) -> None:
        while self._opened:
            self._resolve(replace(self._opened.pop(), recorded=time))

    def _append(self, outputs: list[Output]) -> None:
        kept = []
        for output in outputs:
            stream, key, value = output
            if stream == QUARANTINE and self._watches:
                self._inventory.sql("UPDATE watched SET entry = ? WHERE id = ?", value, key)
                if key in self._waiting:
                    self._opened.append(self._waiting.pop(key))
            elif stream == JOURNAL and value and key.startswith(_COPIED):
                subject = subject_of(msgspec.json.decode(value, type=JournalEntry))
                if self._inventory.sql("SELECT 1 FROM noted WHERE subject = ?", subject).fetchone():
                    continue
            kept.append(output)
        super()._append(kept)

    def _amend(self) -> None:
        """Holds also reach the labels that were forgotten before them."""
        super()._amend()
        with FolderLedger(self._folder) as ledger, (self._folder / f"{TRAINING}.jsonl").open("ab") as training:
            ledger.clock = self._cut.clock
            for (name, target), history in read_holds(ledger).items():
                if (path := self.engine.rules.paths.get(name)) and target in path.targets:
                    misplaced = Misplaced(ledger, path, target, history)
                    for decision_id in misplaced.to_retract:
                        training.write(lines_of([(TRAINING, to_json((name, decision_id, target)), None)])[TRAINING])
                    training.writelines(line + b"\n" for _, line in misplaced.labels_to_restore())
