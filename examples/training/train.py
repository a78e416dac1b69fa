"""A training job: read the training topic, and fit a model on the labels in it.

    python train.py --bootstrap localhost:9092 --path support --target specialist_needed --out model.json

It needs no gate: `sidecar gate --enforce`, run on a schedule, takes what it blocks out of the topic. This job exits 1
when too little is left to train on. It needs scikit-learn, imports nothing from the sidecar, and reads topics in JSON.
"""

import argparse
import json
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, Message, TopicPartition
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

CLOCK_SKEW = timedelta(minutes=1)
"""At least the path's `clock_skew`."""


def read_to_the_end(bootstrap: str, topic: str) -> Iterator[Message]:
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": f"training-{uuid.uuid4()}",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "isolation.level": "read_committed",  # Or it would see labels from transactions that were aborted.
        }
    )
    try:
        found = consumer.list_topics(topic, timeout=30).topics[topic]
        if found.error:
            raise KafkaException(found.error)
        left = set(found.partitions)
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in left])
        while left:
            if (message := consumer.poll(60)) is None:
                raise TimeoutError(f"{topic} gave nothing for a minute")
            if message.error() is None:
                yield message
            elif message.error().code() == KafkaError._PARTITION_EOF:
                left.discard(message.partition())
            else:
                raise KafkaException(message.error())
    finally:
        consumer.close()


def training_set(messages: Iterator[Message], path: str, target: str) -> list[dict]:
    """Each message replaces the one before it with the same key. A tombstone retracts it."""
    labels = {}
    for message in messages:
        labels.pop(message.key(), None)
        label = json.loads(message.value() or "{}")
        if (label.get("path"), label.get("target")) == (path, target):
            labels[message.key()] = label
    return [labels[key] for key in sorted(labels)]


def still_allowed(labels: list[dict], journal: Iterator[Message]) -> list[dict]:
    """A case's forgotten labels get no tombstone when it withdraws consent or is erased, so the journal must be asked.

    A withdrawal takes all the case's earlier decisions here, even where `attribution` would give it only the last.
    """
    notes = defaultdict(list)
    for message in journal:
        note = json.loads(message.value() or "{}")
        if note.get("type") in ("withdrawal", "erasure") and note["decision_id"] is None:
            notes[note["path"], note["case_id"]].append(note)

    def reaches(note: dict, label: dict) -> bool:
        time = datetime.fromisoformat
        return note["type"] == "erasure" or (
            note["target"] in (None, label["target"])
            and time(label["decision_time"]) <= time(note["event_time"]) + CLOCK_SKEW
        )

    return [one for one in labels if not any(reaches(note, one) for note in notes[one["path"], one["case_id"]])]


def fit(labels: list[dict]) -> dict:
    """The inputs are the features as logged at the time. Scores and actions are our own output, so stay out."""
    labels = [label for label in labels if (label["recommendation"] or {}).get("features")]
    values = [label["value"] for label in labels]
    if set(values) != {0, 1}:
        sys.exit("Not training. It takes labels with features, and both of the values 0 and 1: see `sidecar hold`.")
    columns = DictVectorizer()
    inputs = columns.fit_transform([label["recommendation"]["features"] for label in labels])
    model = LogisticRegression().fit(inputs, values)
    return {
        "labels": len(labels),
        "positives": sum(values),
        "intercept": model.intercept_[0],
        "weights": dict(zip(columns.feature_names_, model.coef_[0], strict=True)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--bootstrap", required=True)
    parser.add_argument("--topic", default="provenance.training")
    parser.add_argument("--path", required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--out", required=True, type=Path)
    arguments = parser.parse_args()

    labels = training_set(read_to_the_end(arguments.bootstrap, arguments.topic), arguments.path, arguments.target)
    journal = arguments.topic.removesuffix("training") + "journal"
    model = fit(still_allowed(labels, read_to_the_end(arguments.bootstrap, journal)))
    arguments.out.write_text(json.dumps(model, indent=2) + "\n")
    print(f"Trained on {model['labels']:,} labels.")


if __name__ == "__main__":
    main()
