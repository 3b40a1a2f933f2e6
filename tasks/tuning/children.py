"""Lets the trials of a batch share a child, without one being blamed for what another did to it."""

from __future__ import annotations

from collections.abc import Callable

from tasks.faults import was_killed
from tasks.sandbox.channel import Message
from tasks.sandbox.child import Abandoned, Child, ChildStopped

Reply = dict[str, bytes]


class Children:
    def __init__(self, first: Child, start: Callable[[], Child], abandoned: Callable[[], bool]) -> None:
        self.settings = first.settings
        self._child, self._start, self._abandoned = first, start, abandoned
        self._is_used = self._is_suspect = False

    def fresh(self) -> Child:
        """One that has done nothing for the search yet."""
        if self._is_used:
            self._child.close()
            self._child = self._start()
        self._is_used, self._is_suspect = True, True
        return self._child

    def ask(self, request: Message, seconds: float, is_sound: Callable[[Reply], bool] = lambda reply: True) -> Reply:
        """A request that goes wrong in a used child is repeated in a fresh one, and only that outcome counts.

        So is one whose child was killed from outside. Raises ChildStopped.
        """
        is_alone = self._is_suspect or not self._is_used
        try:
            reply = self._ask(self.fresh() if is_alone else self._child, request, seconds, is_sound)
            if is_alone or not self._is_suspect:
                return reply
        except ChildStopped as stop:
            if isinstance(stop, Abandoned) or (is_alone and not was_killed(stop)):
                raise
        return self._ask(self.fresh(), request, seconds, is_sound)

    def close(self) -> None:
        self._child.close()

    def _ask(self, child: Child, request: Message, seconds: float, is_sound: Callable[[Reply], bool]) -> Reply:
        self._is_suspect = True
        reply = child.ask(request, seconds, abandoned=self._abandoned)
        self._is_suspect = not is_sound(reply)
        return reply
