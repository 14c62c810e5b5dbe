"""Recent features in memory, shared by every front-end and thread of the process."""

import threading
from collections.abc import Hashable
from contextlib import suppress

from cachetools import LRUCache

from dbnav.features.feature import Feature

_ENTRY_BYTES = 1000  # the key and the objects around the arrays


class Memo:
    """Features by key, for several threads. The least recently used are forgotten beyond `limit_bytes`."""

    def __init__(self, limit_bytes: int) -> None:
        self._features: LRUCache[Hashable, Feature] = LRUCache(limit_bytes, _size)
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Feature | None:
        with self._lock:
            return self._features.get(key)

    def put(self, key: Hashable, feature: Feature) -> None:
        with self._lock, suppress(ValueError):  # one feature can be over the limit
            self._features[key] = feature

    def clear(self) -> None:
        with self._lock:
            self._features.clear()


def _size(feature: Feature) -> int:
    return feature.values.nbytes + feature.times.nbytes + _ENTRY_BYTES


MEMO = Memo(limit_bytes=384 << 20)
