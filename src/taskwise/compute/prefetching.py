"""Preparing work on threads while earlier results are used."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def prefetched(prepare: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Yield `prepare(item)` for each item in order. Only a few results are ever held.

    Args:
        prepare: Work that releases Python's lock, such as decoding an image or reading a mapped file.
        items: What to prepare.
        threads: How many threads work ahead. With 0, each item is prepared when it is asked for.
    """
    if not threads:
        yield from map(prepare, items)
        return
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(prepare, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
