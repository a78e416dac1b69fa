"""Seven weeks at the desk, through the real pipeline, with a sample drawn and two models trained along the way."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from operator import itemgetter
from pathlib import Path
from random import Random

import msgspec

from sidecar.demo import desk
from sidecar.demo.desk import Desk, Record, Ticket
from sidecar.demo.models import Features, Model, train
from sidecar.demo.settings import HEADER, PATH, REPLAYED, TARGET
from sidecar.errors import SidecarError
from sidecar.rules.ledger import Label
from sidecar.runtime.replay.run import replay
from sidecar.settings import Settings, parse_settings

SEED = 1
TICKETS_A_DAY = 60
START = datetime(2025, 1, 6, tzinfo=UTC)
POLICY_CHANGE = START + timedelta(days=12)
FIRST_PERIOD = (START, START + timedelta(days=16))
"""Its tickets are reviewed only if they are drawn on the day of retraining. A standing review covers later ones."""
SAMPLE_SIZE = 300
SPELL = (START + timedelta(days=16, hours=9), START + timedelta(days=17, hours=15))
"""When the router leaves the policy version out of its decision records."""
RETRAINING = START + timedelta(days=24)
_STANDING_REVIEW = RETRAINING + timedelta(hours=1)
END = START + timedelta(days=49)
ON_STATUS, ON_BLIND = "v2-status", "v2-blind"
SETTINGS_FILE, EVENTS_FILE, SAMPLE_FILE, LEDGER_FOLDER = "sidecar.toml", "events.jsonl", "sample.csv", "ledger"
_ANALYSIS = ("duckdb", "numpy", "pyarrow", "scipy", "tabulate")


@dataclass(frozen=True)
class History:
    folder: Path
    settings: Settings
    tickets: dict[str, Ticket]
    labels: list[Label]
    """The last revision of each label."""
    candidates: Sequence[Model]
    """Empty without the extra `analysis`, which it takes to draw a sample."""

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

    def run(start: datetime, end: datetime, shadows: Sequence[Model]) -> None:
        for time in _arrivals(random, start, end):
            ticket = staff.open(f"T-{len(tickets) + 1:04}", time)
            tickets[ticket.id] = ticket
            policy = desk.FIRST_POLICY if time < POLICY_CHANGE else desk.SECOND_POLICY
            named, reviewed = not SPELL[0] <= time < SPELL[1], _STANDING_REVIEW if time >= FIRST_PERIOD[1] else None
            records.extend(staff.handle(ticket, policy, shadows, names_version=named, reviewed_from=reviewed))

    run(START, RETRAINING, ())
    candidates: Sequence[Model] = ()
    if all(map(find_spec, _ANALYSIS)):
        _replay(settings, records, folder, RETRAINING)
        _have_reviewed(settings, folder, seed, lambda decision_id: staff.judge(tickets[decision_id]))
        _replay(settings, records, folder, RETRAINING)
        candidates = _retrain(_labels(folder))
    run(RETRAINING, END, candidates)
    _replay(settings, records, folder, END)
    return History(folder, settings, tickets, _labels(folder), candidates)


def _have_reviewed(settings: Settings, folder: Path, seed: int, judge: Callable[[str], bool]) -> None:
    """Draw a sample as `sidecar sample` does, and fill in its file as a reviewer would."""
    from sidecar.evidence.cohort import open_cohort
    from sidecar.evidence.sample.run import draw_sample

    file, (start, end) = folder / SAMPLE_FILE, FIRST_PERIOD
    with open_cohort(settings, folder / LEDGER_FOLDER, start=start, end=end) as cohort:
        draw_sample(cohort, source="blind_qa", size=SAMPLE_SIZE, seed=seed, out=file)
    with file.open(newline="", encoding="utf-8-sig") as sheet:
        rows = [row | {"value": int(judge(row["decision_id"]))} for row in csv.DictReader(sheet)]
    with file.open("w", newline="", encoding="utf-8") as sheet:
        writer = csv.DictWriter(sheet, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def reading(label: Label, source: str) -> float | None:
    return next((float(one.value) for one in label.readings if one.source == source), None)


def _retrain(labels: list[Label]) -> tuple[Model, Model]:
    """The same learner and features, on two kinds of label."""

    def examples(source: str) -> Iterator[tuple[Features, float, float]]:
        for label in labels:
            if label.recommendation and (features := label.recommendation.features):
                for one in (one for one in label.readings if one.source == source):
                    yield features, float(one.value), 1 / (one.sample_probability or 1)

    return train(ON_STATUS, examples("helpdesk")), train(ON_BLIND, examples("blind_qa"))


def _claim(folder: Path) -> None:
    """Write only where there is nothing, or an earlier run of the demo."""
    file = folder / SETTINGS_FILE
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (file.is_file() and file.read_bytes().startswith(HEADER.encode())):
            raise SidecarError(f"{folder} holds files that are not the demo's: choose an empty folder with --out")
        file.write_text(REPLAYED, encoding="utf-8")
        (folder / SAMPLE_FILE).unlink(missing_ok=True)
    except OSError as error:
        raise SidecarError(f"cannot write the demo in {folder}: {error.strerror}") from None


def _arrivals(random: Random, start: datetime, end: datetime) -> Iterator[datetime]:
    seconds = range(int((end - start).total_seconds()))
    for second in sorted(random.sample(seconds, (end - start).days * TICKETS_A_DAY)):
        yield start + timedelta(seconds=second)


def _replay(settings: Settings, records: list[Record], folder: Path, as_of: datetime) -> None:
    """Replay the records so far, with the sample's file once there is one."""
    events, sample = folder / EVENTS_FILE, folder / SAMPLE_FILE
    so_far = sorted((record for record in records if record["event_time"] <= as_of), key=itemgetter("event_time"))
    events.write_bytes(msgspec.json.Encoder().encode_lines(so_far))
    replay(settings, [(file, None) for file in (events, sample) if file.exists()], folder / LEDGER_FOLDER, as_of)


def _labels(folder: Path) -> list[Label]:
    with (folder / LEDGER_FOLDER / "labels.jsonl").open("rb") as lines:
        labels = {label.decision_id: label for label in map(msgspec.json.Decoder(Label).decode, lines)}
    return list(labels.values())
