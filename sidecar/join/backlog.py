"""A queue of the messages for this same partition that did not fit in their batch. It is kept in the state."""

from sidecar.join.state import State
from sidecar.rules.entities import BacklogPage
from sidecar.rules.messages import EncodedMessage

_PAGE_BYTES = 256 << 10


class Backlog:
    def __init__(self, state: State, first_page: int, pages: int) -> None:
        self._state = state
        self.first_page, self.pages = first_page, pages

    def extend(self, messages: list[EncodedMessage]) -> None:
        page: list[EncodedMessage] = []
        size = 0
        for message in messages:
            if not page or size > _PAGE_BYTES:
                page, size = self._state.change(_key(self.first_page + self.pages), BacklogPage).messages, 0
                self.pages += 1
            page.append(message)
            size += sum(map(len, message))

    def front(self) -> list[EncodedMessage]:
        return self._state.change(_key(self.first_page), BacklogPage).messages

    def drop(self, count: int) -> None:
        """Remove the first `count` messages of `front`, which have been delivered."""
        page = self.front()
        del page[:count]
        if not page:
            self._state.delete(_key(self.first_page))
            self.first_page, self.pages = self.first_page + 1, self.pages - 1


def _key(page: int) -> bytes:
    return b"b%d" % page
