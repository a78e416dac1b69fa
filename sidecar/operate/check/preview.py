"""What `sidecar check` prints: the settings in brief, and what would become of sample messages."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from sidecar.intake import left_out
from sidecar.intake.forwarded import native_json
from sidecar.intake.reader import Reader
from sidecar.rules import admission
from sidecar.rules.ledger import to_json
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import TYPE_NAMES, Decision, Origin, Outcome
from sidecar.settings import Settings
from sidecar.terminal import escaped

_WIDTH = 1000


class Preview:
    """Applies the checks that need no state. So it cannot foresee conflicts, or parts that never come."""

    def __init__(
        self,
        settings: Settings,
        write: Callable[[str], object],
        warn: Callable[[str], object],
        show: int,
        as_json: bool,
    ) -> None:
        Reader(settings)  # Opens every schema file and key that the settings name.
        self._settings, self._rules = settings, settings.rulebook()
        self._write, self._show, self._as_json = write, show, as_json
        self._warn = warn if as_json else self._say
        self.refused = 0
        self.tally = left_out.Tally()
        """The reader of the messages that are being added counts in this."""
        self._say("The settings are valid.")
        for name, path in settings.paths.items():
            self._say(f"  path {name}: {', '.join(path.targets)}")
        for name, one in settings.inputs.items():
            places = " and ".join(filter(None, [one.topic and f"topic {one.topic}", one.route and f"POST {one.route}"]))
            types = ", ".join(record.type for record in one.mappings()) or "native records"
            self._say(f"  input {name}: {one.format} from {places or 'files'} gives {types}")

    def add(self, title: str, input_name: str | None, messages: Iterable[list[Item]]) -> None:
        self._say("")
        self._say(f"{title}, as {f'input {input_name}' if input_name else 'native records'}")
        read, types, reasons, warnings = 0, Counter[str](), Counter[str](), Counter[str]()
        filled: set[tuple[str, str]] = set()
        for items in messages:
            read += 1
            for item in items:
                named = isinstance(item, Arrival) and _named(item)
                item = (admission.objection(self._rules, item) or item) if isinstance(item, Arrival) else item
                if isinstance(item, Refusal):
                    reasons[item.reason] += 1
                    result = {"reason": item.reason, "detail": item.detail}
                    self._report(item.origin, reasons.total(), f"quarantined as {item.reason}. {item.detail}", result)
                else:
                    types[TYPE_NAMES[type(item.record)]] += 1
                    filled.update(named or ())
                    warnings.update(self._warnings(item))
                    record = native_json(item)
                    self._report(item.origin, types.total(), record.decode(), {"record": msgspec.Raw(record)})
        self.refused += reasons.total()
        counted = sum(count for key, count in self.tally.items() if key[0] == left_out.MESSAGES)
        self._say(f"  Messages: {counted or read:,}.")
        for line in left_out.lines(self.tally) if read else [f"Warning: {title} holds no records."]:
            self._warn(escaped(f"  {line}"))
        self.tally.clear()
        self._say(f"  Records: {_listed(types)}. Quarantined: {_listed(reasons)}.")
        for warning, count in warnings.most_common(10):
            self._say(f"  Warning: {warning} ({count:,}).")
        for record_settings in self._settings.inputs[input_name].mappings() if input_name else ():
            kind = record_settings.type
            entries = {
                f"{name}.{k}": one for name, given in record_settings.entries.items() for k, one in given.items()
            }
            for name, source in (record_settings.fields() | entries).items():
                if (
                    types[kind]
                    and (kind, name) not in filled
                    and name not in ("recorded_time", "deleted")
                    and not source.meta
                ):
                    self._say(f"  Warning: no {kind} got its {name} from {source}.")

    def _warnings(self, arrival: Arrival) -> Iterable[str]:
        record, path = arrival.record, self._rules.paths.get(arrival.path)
        if path and isinstance(record, Decision) and "policy" in path.requires:
            if not (record.policy_id and record.policy_version):
                yield "a decision without policy_id and policy_version will have the gap missing_policy_version"
        elif path and isinstance(record, Outcome):
            source = path.source_name(record.source)
            if source not in path.targets[record.target].sources:
                yield f"the undeclared source {source!r} will give its labels the gap unknown_source"

    def _report(self, origin: Origin, nth: int, text: str, result: dict[str, Any]) -> None:
        place = (
            f"line {origin.offset}" if origin.partition < 0 else f"partition {origin.partition} offset {origin.offset}"
        )
        place += f" item {origin.item}" if origin.item else ""
        if self._as_json:
            self._write(to_json({"source": origin.source, "place": place} | result).decode())
        elif nth <= self._show:
            self._say(f"  {place}: {text}")

    def _say(self, line: str) -> None:
        if not self._as_json:
            line = line if len(line) <= _WIDTH else line[:_WIDTH] + "..."
            self._write(escaped(line))


def _named(arrival: Arrival) -> list[tuple[str, str]]:
    """The fields that have a value, and the entries of those that are maps."""
    fields = msgspec.json.decode(native_json(arrival))
    entries = [f"{name}.{key}" for name, value in fields.items() if isinstance(value, dict) for key in value]
    return [(fields["type"], name) for name in (*fields, *entries)]


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common()) or "none"
