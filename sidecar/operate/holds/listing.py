"""The holds that are in force, as the commands show them."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from sidecar.ledger import Ledger
from sidecar.ledger.holds import read_holds
from sidecar.operate import text
from sidecar.rules.codes import Holder
from sidecar.rules.holds import HeldPeriod


class Held(Struct, rename={"since": "from", "until": "to"}):
    path: str
    target: str
    since: datetime | None
    until: datetime | None
    by: Holder
    placed: datetime
    reason: str

    @classmethod
    def of(cls, path: str, target: str, period: HeldPeriod) -> "Held":
        return cls(path, target, period.since, period.until, period.by, period.placed, period.reason)

    def sentence(self) -> str:
        holder = "the gate" if self.by == Holder.GATE else "an operator"
        reason = self.reason and f": {self.reason}"
        return f"{decisions_in(self.since, self.until)}, held by {holder} since {text.moment(self.placed)}{reason}"


def decisions_in(since: datetime | None, until: datetime | None) -> str:
    """A period in words, with times that can be copied into `--from` and `--to`."""
    limits = "".join(f" {word} {text.exact(time)}" for word, time in (("from", since), ("to", until)) if time)
    return f"decisions{limits}" if limits else "decisions of any time"


def in_force(ledger: Ledger, path: str | None = None, target: str | None = None) -> list[Held]:
    return [
        Held.of(on, name, period)
        for (on, name), history in sorted(read_holds(ledger).items())
        if path in (None, on) and target in (None, name)
        for period in history.periods
    ]


def lines(held: Iterable[Held]) -> list[str]:
    """Each hold on lines of its own, under its path and target."""
    found: list[str] = []
    for one in held:
        title = f"On hold for path {one.path}, target {one.target}"
        found += [title] * (title not in found) + text.wrapped(one.sentence(), "  ")
    return found
