"""What Kafka has acknowledged, to hold against what the input topics turn out to have."""

import threading
from collections import Counter


class Acknowledgements:
    def __init__(self):
        self._hashes, self._lock = Counter(), threading.Lock()
        self.count = 0

    def add(self, value):
        with self._lock:
            self._hashes[hash(value)] += 1
            self.count += 1

    def findings(self, held):
        """`held` counts the hashes of the values in the inputs.

        Spare copies are no finding. After a change of leader, librdkafka may start a new epoch and send a batch again.
        """
        lost = (self._hashes - held).total()
        unknown = sum(count for key, count in held.items() if key not in self._hashes)
        problems = {"acknowledged and are not in the inputs": lost, "never acknowledged and are in the inputs": unknown}
        return [f"{count} records were {problem}" for problem, count in problems.items() if count]
