"""Our rules on Quix Streams: its repartitioning, its RocksDB state with a changelog, exactly once.

Quix has no timers and no clock across partitions, so it cannot close a window by itself. It is spared that work:
once the input is done, the harness sends one empty message for each decision, and the policy is known in advance.
"""

import sys
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from quixstreams import Application

from sidecar.intake.native import parse_json
from sidecar.join.routing import key_of
from sidecar.rules import admission, cases, decisions, ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState, names_in
from sidecar.rules.messages import Arrival, AssignOutcomes, JoinCase, Message
from sidecar.rules.records import Origin
from sidecar.rules.revisions import revise
from sidecar.settings import load_settings

bootstrap, prefix, folder, policy_digest = sys.argv[1:]
rules = load_settings(Path(folder) / "sidecar.toml").rulebook()
encode = msgspec.msgpack.Encoder().encode
decode_message = msgspec.msgpack.Decoder(Message).decode
decode_decision, decode_case = msgspec.msgpack.Decoder(DecisionState).decode, msgspec.msgpack.Decoder(CaseState).decode


class Facts:
    def policy_digest(self, key, recorded):
        return policy_digest

    def heard(self, path, source):
        return None

    def has_losses(self, path, source):
        return False

    def is_erased(self, path, case_id):
        return False

    def is_held(self, path, target, decision_time):
        return False


context = Context(rules, Facts(), prefix)
end = ticks.reached(datetime.now(UTC))


def intake(value, key, timestamp, headers):
    arrival = parse_json(value, Origin(0, 0, 0), ticks.from_micros(timestamp * 1000), None)
    return key_of(arrival), encode(arrival)


def join(value, key, timestamp, headers, state):
    message, stored = decode_message(value) if value else None, state.get_bytes("s")
    name, entity_id = names_in(key)
    path = rules.paths[name]
    if isinstance(message, Arrival):
        assert admission.objection(rules, message) is None
        tick = ticks.reached(message.recorded)
    else:
        tick = message.tick if message else end
    if key[:1] == b"c":
        entity = decode_case(stored) if stored else CaseState()
        case = cases.Case(context, path, entity_id, entity, tick)
        if isinstance(message, Arrival):
            case.receive(message, message.record)
        else:
            case.join(message) if isinstance(message, JoinCase) else case.leave(message)
    else:
        entity = decode_decision(stored) if stored else DecisionState()
        entity.changed = max(tick, entity.changed or tick)
        if isinstance(message, Arrival):
            decisions.receive(context, path, entity_id, entity, message)
        elif isinstance(message, AssignOutcomes):
            decisions.apply_assignment(context, path, entity, message)
        else:
            context.move_clock(end)
        decisions.link(context, path, entity_id, entity)
        revise(context, path, entity_id, entity, tick)
    state.set_bytes("s", encode(entity))
    results = context.outputs + [("log", key_of(one), encode(one)) for one in context.messages]
    context.outputs, context.messages = [], []
    return results


app = Application(
    broker_address=bootstrap,
    consumer_group=prefix,
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    commit_interval=5.0,  # Its default. A longer one is quicker, and this is already five times our latency target.
    state_dir=Path(folder) / "state",
    producer_extra_config={"compression.type": "lz4", "linger.ms": 50, "queue.buffering.max.messages": 1_000_000},
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    loglevel="WARNING",
)
raw = {f"{part}_{kind}": "bytes" for part in ("key", "value") for kind in ("serializer", "deserializer")}
names = ("recommendations", "decisions", "actions", "outcomes", "log", "labels", "training", "quarantine")
topics = {name: app.topic(f"{prefix}.{name}", **raw) for name in names}
producer = app._producer  # Inside its transaction, and quicker than a `to_topic` step for each kind of result.

for name in names[:4]:

    def forward(value, key, timestamp, headers):
        key, value = intake(value, key, timestamp, headers)
        producer.produce(topics["log"].name, value, key)

    app.dataframe(topics[name]).update(forward, metadata=True)


def emit(value, key, timestamp, headers, state):
    for stream, out_key, out_value in join(value, key, timestamp, headers, state):
        producer.produce(topics[stream].name, out_value, out_key)


app.dataframe(topics["log"]).update(emit, stateful=True, metadata=True)
print("ready", flush=True)
app.run()
