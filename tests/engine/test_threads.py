import threading

import pytest

from dbnav.support.parallel import side_by_side, stop_if_asked


@pytest.mark.parametrize("threads", [2, 3])
def test_that_many_threads_work_at_once_and_results_keep_their_order(threads):
    together, seen = threading.Barrier(threads, timeout=30), set()

    def work(item):
        together.wait()
        seen.add(threading.get_ident())
        return item * item

    with side_by_side(work, range(60), threads) as results:
        assert list(results) == [item * item for item in range(60)]
    assert len(seen) == threads and threading.get_ident() in seen


@pytest.mark.parametrize("kind", [ValueError, SystemExit])
def test_an_error_on_another_thread_reaches_the_caller(kind):
    together, caller = threading.Barrier(2, timeout=30), threading.get_ident()

    def work(item):
        together.wait()
        if threading.get_ident() != caller:
            raise kind("elsewhere")

    with pytest.raises(kind, match="elsewhere"), side_by_side(work, range(2), 2) as results:
        list(results)


def test_the_first_items_error_is_raised_even_if_it_comes_last():
    second_failed = threading.Event()

    def work(item):
        if item == 0:
            assert second_failed.wait(30)
        second_failed.set()
        raise ValueError(item)

    with pytest.raises(ValueError, match="0"), side_by_side(work, range(2), 2) as results:
        list(results)


def test_leaving_stops_the_work_under_way_and_starts_no_more():
    running, started, before = threading.Event(), [], threading.active_count()

    def work(item):
        started.append(item)
        running.set()
        while True:
            stop_if_asked()

    with side_by_side(work, range(5), 2):
        assert running.wait(30)
    assert started == [0] and threading.active_count() == before
