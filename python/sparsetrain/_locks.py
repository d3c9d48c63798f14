"""Locks that survive a fork, which copies one thread and every lock that the others hold."""

import os
from threading import RLock
from weakref import WeakKeyDictionary


class Locks:
    """A lock for each of some objects, kept apart from them so that they can be copied and pickled.

    With `fork_waits`, a fork waits until all are free, and so copies no half-changed object.
    """

    def __init__(self, *, fork_waits: bool) -> None:
        self._renew()
        os.register_at_fork(after_in_child=self._renew)
        if fork_waits:
            os.register_at_fork(before=self._take_all, after_in_parent=self._release_all)

    def of(self, owner: object) -> RLock:
        with self._guard:
            return self._locks.setdefault(owner, RLock())

    def _renew(self) -> None:
        self._guard = RLock()
        self._locks: WeakKeyDictionary[object, RLock] = WeakKeyDictionary()
        self._taken: list[RLock] = []

    def _take_all(self) -> None:
        self._guard.acquire()
        for lock in list(self._locks.values()):
            lock.acquire()
            self._taken.append(lock)

    def _release_all(self) -> None:
        while self._taken:
            self._taken.pop().release()
        self._guard.release()
