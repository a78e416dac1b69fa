"""`--complete`: vouches for a source as part of a load, unless something says that the files are not all of it."""

import uuid
from collections.abc import Collection, Iterable
from datetime import datetime

from sidecar.operate import outages, text, vouch
from sidecar.operate.load.matching import Matching
from sidecar.operate.load.reviews import named
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import OPERATOR_VOUCH, Decision, Heartbeat, Origin, Outcome, Recommendation
from sidecar.settings import Settings
from sidecar.terminal import counted

_IF_SURE = "If there was nothing to report, run `sidecar vouch`."


class Completeness:
    """Gathers what bears on one claim while the files are read."""

    def __init__(self, settings: Settings, claim: vouch.Claim) -> None:
        self._settings, self._rules, self.claim = settings, settings.rulebook(), claim
        self.path = vouch.path_of(self._rules, claim)
        vouch.check_span(claim)
        self._unreadable, self._examples = 0, list[Refusal]()
        self._blank_files: list[str] = []
        self._is_represented = False
        self._earlier: list[QuarantineEntry] = []
        self._matching = Matching(max(self.path.window_versions[-1].values()))

    def note_outcome(self, arrival: Arrival, outcome: Outcome) -> None:
        is_ours = (arrival.path, self.path.source_name(outcome.source)) == (self.path.name, self.claim.source)
        if is_ours:
            self._matching.note_outcome(arrival, outcome)
        if is_ours and not self._is_represented:
            times = (outcome.event_time, outcome.day_start or outcome.event_time, arrival.recorded)
            self._is_represented = any(self.claim.since <= time <= self.claim.until for time in times)

    def note_sent(self, item: Item) -> None:
        """This is the second pass over the records, after all have been read."""
        if type(item) is Arrival and item.path == self.path.name:
            record = item.record
            if type(record) is Decision or type(record) is Recommendation:
                self._matching.note_decision(item, record)

    def note_refusal(self, refusal: Refusal) -> None:
        if refusal.record_type in ("outcome", "outage", None) and self._may_be_ours(refusal.path, refusal.source):
            self._unreadable += 1
            self._examples = self._examples or [refusal]

    def note_file_without_rows(self, name: str, input_name: str | None, *, is_blank: bool) -> None:
        """A table with no rows says that there was nothing to report. A file with no bytes may be a failed export."""
        mappings = self._settings.inputs[input_name].mappings() if input_name else ()
        if not mappings or any(
            one.type == "outcome" and self._may_be_ours(one.constant("path"), one.constant("source"))
            for one in mappings
        ):
            self._blank_files += [name] * is_blank
            self._is_represented = True

    def note_quarantine(self, entries: Iterable[QuarantineEntry], files: Collection[str]) -> None:
        """Entries from the files that are being loaded are left out, since those may have been mended."""
        since = self.claim.since - self.path.clock_skew
        self._earlier = [
            entry
            for entry in entries
            if entry.recorded_time >= since
            and entry.origin.file not in files
            and outages.may_hide_a_report(self._rules, self.path, self.claim.source, entry)
        ]

    def objection(self) -> str | None:
        """Why the source must not be vouched for, and what to do about it."""
        if self._unreadable:
            rows = counted(self._unreadable, "row")
            return f"{rows} that may be its reports cannot be used. {named(self._examples)} Then load the files again."
        if self._blank_files:
            return f"{self._blank_files[0]} has no bytes, as after a failed export. {_IF_SURE}"
        if not self._is_represented:
            span = f"from {text.exact(self.claim.since)} to {text.exact(self.claim.until)}"
            return f"the files give none of its outcomes {span}: check the files, the span and the filters. {_IF_SURE}"
        if self._matching.ids_differ():
            return (
                "hardly any of its outcomes names a decision or case in the files: check that both write their ids "
                "alike. If its decisions are elsewhere, run `sidecar vouch`."
            )
        if self._earlier:
            entries = counted(len(self._earlier), "open entry", "open entries")
            return (
                f"the quarantine has {entries} that may hold its reports, such as {self._earlier[0].quarantine_id}. "
                "Redrive or dismiss them, then load the files again."
            )
        return None

    def heartbeat(self, now: datetime) -> Arrival:
        claim = self.claim
        record = Heartbeat(claim.until, f"{OPERATOR_VOUCH}{uuid.uuid4()}", claim.source, claim.since, claim.reason)
        return Arrival(now, Origin("--complete", -1, 0), b"", self.path.name, None, record, 0)

    def _may_be_ours(self, path: str | None, source: str | None) -> bool:
        """A name that is missing, or that the settings do not have, may stand for any."""
        is_other_path = path != self.path.name and path in self._rules.paths
        name = self.path.source_name(source or "")
        return not is_other_path and (name == self.claim.source or name not in self.path.sources)
