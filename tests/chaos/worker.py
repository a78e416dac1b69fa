"""`sidecar`, with a way to die or freeze at a chosen step of a commit. The harness names it in a file `order`."""

import os
import signal
import threading
from pathlib import Path

from sidecar.cli import main
from sidecar.join.stores.redis import RedisStore
from sidecar.runtime.live.transactions import Transactions

ORDER, DONE = Path("order"), Path("obeyed")
_batch = threading.local()


def obey(step, delay_s=0.0):
    """Only in a batch that writes to the ledger, where there is something to lose."""
    try:
        name, at = ORDER.read_text().split()
        if at != step or not getattr(_batch, "matters", False):
            return
        ORDER.rename(DONE)
    except (FileNotFoundError, ValueError):
        return
    if delay_s:
        threading.Timer(delay_s, os.kill, (os.getpid(), signal.Signals[name])).start()
    else:
        os.kill(os.getpid(), signal.Signals[name])


def install():
    write, commit, save = Transactions.write, Transactions.commit, RedisStore.save

    def writing(self, outputs, *rest):
        _batch.matters = bool(outputs)
        obey("before_write")
        write(self, outputs, *rest)
        if ORDER.exists():
            self._producer.flush(20)
            obey("after_write")

    def committing(self, position):
        obey("during_commit", 0.005)
        offset = commit(self, position)
        obey("after_commit")
        return offset

    def saving(self, changes, position):
        save(self, changes, position)
        obey("after_save")

    Transactions.write, Transactions.commit, RedisStore.save = writing, committing, saving


if __name__ == "__main__":
    install()
    main()
