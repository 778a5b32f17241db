"""A task takes idle threads, and gives them back when other tasks come."""

import itertools
import threading

import pytest

from omicwb.clusters.graphs import tasks
from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.clusters.graphs.sharing import share_with_idle_threads
from omicwb.clusters.progress import advance
from omicwb.errors import InputError


def as_task(runner, function):
    graph = Graph()
    return runner.run(graph, [graph.add(function)], "", None, "")[0]


def threads(count):
    return Runner(count, 1 << 26, progress=False)


@pytest.mark.parametrize(("count", "most", "calls"), [(1, 4, 1), (3, 8, 3), (8, 2, 2)])
def test_each_item_goes_to_one_call(count, most, calls):
    def share():
        return share_with_idle_threads(lambda n, items: (n, [*items]), iter(range(5000)), most)

    numbers, taken = zip(*as_task(threads(count), share), strict=True)
    assert sorted(itertools.chain(*taken)) == list(range(5000))
    assert len(set(numbers)) == len(numbers) <= calls


def test_a_helper_leaves_when_another_task_starts():
    runner, joined, left = threads(2), threading.Event(), threading.Event()

    def work(number, items):
        for _ in items:
            if number:
                joined.set()
        left.set()

    def share():
        return share_with_idle_threads(work, iter(left.is_set, True), 2)

    def come():
        assert joined.wait(30)
        assert as_task(runner, lambda: left.wait(30))

    (other := threading.Thread(target=come)).start()
    assert len(as_task(runner, share)) >= 2
    other.join()


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_frees_a_thread_that_waits_for_an_item(failing):
    def silent_after_one():
        yield 1
        while not threading.Event().wait(0.01):
            advance(0)

    def work(number, items):
        if number != failing:
            return list(items)
        if number == 0:
            next(items)
        raise InputError("bad")

    with pytest.raises(InputError, match="bad"):
        as_task(threads(2), lambda: share_with_idle_threads(work, silent_after_one(), 2))


def test_borrowed_threads_are_not_shared_out_again():
    def borrow():
        with tasks.borrowing_threads(16) as count:
            during = tasks.thread_share()
        return count, during, tasks.thread_share()

    assert as_task(threads(8), borrow) == (6, 2, 8)
