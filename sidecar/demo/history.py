"""Seven weeks at the desk, through the real pipeline, with two new models trained along the way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from operator import itemgetter
from pathlib import Path
from random import Random

import msgspec

from sidecar.demo import desk
from sidecar.demo.desk import Desk, Record, Ticket
from sidecar.demo.models import Model, train
from sidecar.demo.settings import HEADER, PATH, REPLAYED, TARGET
from sidecar.errors import SidecarError
from sidecar.rules.codes import ObservationState
from sidecar.rules.ledger import Label
from sidecar.runtime.replay.run import replay
from sidecar.settings import Settings, parse_settings

SEED = 1
TICKETS_A_DAY = 60
START = datetime(2025, 1, 6, tzinfo=UTC)
POLICY_CHANGE = START + timedelta(days=12)
SPELL = (START + timedelta(days=16, hours=9), START + timedelta(days=17, hours=15))
"""When the router leaves the policy version out of its decision records."""
RETRAINING = START + timedelta(days=24)
END = START + timedelta(days=49)
ON_STATUS, ON_BLIND = "v2-status", "v2-blind"
SETTINGS_FILE, EVENTS_FILE, LEDGER_FOLDER = "sidecar.toml", "events.jsonl", "ledger"


@dataclass(frozen=True)
class History:
    folder: Path
    settings: Settings
    tickets: dict[str, Ticket]
    labels: list[Label]
    """The last revision of each label."""
    candidates: Sequence[Model]

    @property
    def ledger(self) -> Path:
        return self.folder / LEDGER_FOLDER

    @property
    def trial(self) -> tuple[datetime, datetime]:
        """The whole days on which the candidates ran as shadows, and whose labels are mature."""
        return RETRAINING, END - self.settings.paths[PATH].targets[TARGET].window - timedelta(days=1)


def simulate(folder: Path, seed: int = SEED) -> History:
    """Leave the settings, the events and their ledger in `folder`. The same seed gives the same files."""
    _claim(folder)
    settings, random = parse_settings(REPLAYED), Random(seed)
    staff = Desk(random, settings.paths[PATH].targets[TARGET].window)
    records = [desk.FIRST_POLICY.record(START), desk.SECOND_POLICY.record(POLICY_CHANGE)]
    records += [desk.heartbeat(START + timedelta(hours=hour)) for hour in range(0, (END - START).days * 24 + 1, 2)]
    tickets: dict[str, Ticket] = {}

    def run(start: datetime, end: datetime, shadows: Sequence[Model]) -> list[Label]:
        for time in _arrivals(random, start, end):
            ticket = staff.open(f"T-{len(tickets) + 1:04}", time)
            tickets[ticket.id] = ticket
            policy = desk.FIRST_POLICY if time < POLICY_CHANGE else desk.SECOND_POLICY
            records.extend(staff.handle(ticket, policy, shadows, names_version=not SPELL[0] <= time < SPELL[1]))
        return _replayed(settings, records, folder, end)

    candidates = _retrain(run(START, RETRAINING, ()))
    return History(folder, settings, tickets, run(RETRAINING, END, candidates), candidates)


def reading(label: Label, source: str) -> float | None:
    return next((float(one.value) for one in label.readings if one.source == source), None)


def _retrain(labels: list[Label]) -> tuple[Model, Model]:
    """The same learner and features, on two kinds of label."""
    on_status, on_blind = [], []
    for label in labels:
        if label.recommendation and (features := label.recommendation.features):
            if (status := reading(label, "helpdesk")) is not None:
                on_status.append((features, status))
            if label.value is not None and label.observation_state in (
                ObservationState.INDEPENDENT,
                ObservationState.ADJUDICATED,
            ):
                on_blind.append((features, float(label.value)))
    return train(ON_STATUS, on_status), train(ON_BLIND, on_blind)


def _claim(folder: Path) -> None:
    """Write only where there is nothing, or an earlier run of the demo."""
    file = folder / SETTINGS_FILE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (file.is_file() and file.read_bytes().startswith(HEADER.encode())):
            raise SidecarError(f"{folder} holds files that are not the demo's: choose an empty folder with --out")
        file.write_text(REPLAYED, encoding="utf-8")
    except OSError as error:
        raise SidecarError(f"cannot write the demo in {folder}: {error.strerror}") from None


def _arrivals(random: Random, start: datetime, end: datetime) -> Iterator[datetime]:
    seconds = range(int((end - start).total_seconds()))
    for second in sorted(random.sample(seconds, (end - start).days * TICKETS_A_DAY)):
        yield start + timedelta(seconds=second)


def _replayed(settings: Settings, records: list[Record], folder: Path, as_of: datetime) -> list[Label]:
    events, ledger = folder / EVENTS_FILE, folder / LEDGER_FOLDER
    so_far = sorted((record for record in records if record["event_time"] <= as_of), key=itemgetter("event_time"))
    events.write_bytes(msgspec.json.Encoder().encode_lines(so_far))
    replay(settings, [(events, None)], ledger, as_of)
    with (ledger / "labels.jsonl").open("rb") as lines:
        labels = {label.decision_id: label for label in map(msgspec.json.Decoder(Label).decode, lines)}
    return list(labels.values())
