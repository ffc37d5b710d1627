import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.core.work_item import Resources
from harness.executors import task_queue
from harness.executors.protocol import Reply
from harness.executors.task_queue import QueuedTask, TaskQueue
from harness.executors.tasks import WorkerTask

WORKER = object()


def add_task(queue, cost_key, **fields):
    task = WorkerTask(print, "data", cost_key, **fields)
    queue.add_task(QueuedTask(task, "file"))
    return task


def finish_chunk(queue, chunk, replies):
    queue.finish_chunk(chunk, dict(zip(chunk, replies, strict=False)))


def build_queue(cost_keys, seconds_by_cost_key):
    queue = TaskQueue()
    for cost_key, seconds in seconds_by_cost_key.items():
        add_task(queue, cost_key)
        finish_chunk(queue, queue.claim_chunk(WORKER, 1), [Reply(seconds=seconds)])
        queue.pop_notification(0)
    for index, cost_key in enumerate(cost_keys):
        add_task(queue, cost_key, label=index)
    return queue


@pytest.mark.parametrize(
    ("cost_keys", "worker_count", "expected_size"),
    [
        (["unknown"] * 100, 2, 1),
        (["slow"] * 100, 2, 1),
        (["fast"] * 100, 2, 6),
        (["fast"] * 8, 8, 1),
        (["fast"] * 2 + ["unknown"] * 98, 2, 2),
        (["fast"] + ["slow"] * 99, 2, 1),
    ],
)
def test_chunk_groups_only_fast_tasks(cost_keys, worker_count, expected_size):
    queue = build_queue(cost_keys, {"fast": 0.03, "slow": 1})

    assert len(queue.claim_chunk(WORKER, worker_count)) == expected_size


@pytest.mark.parametrize(("cost_key", "expected_label"), [("fast", 6), ("slow", 1), ("unknown", 1)])
def test_cached_task_skips_only_short_queue(cost_key, expected_label):
    queue = build_queue([], {"fast": 1, "slow": 60})
    for index in range(24):
        add_task(queue, cost_key, label=index, cache_key=index % 6)
    (first,) = queue.claim_chunk(WORKER, 1)

    (second,) = queue.claim_chunk(WORKER, 1, first.task.cache_key)

    assert second.task.label == expected_label


def test_large_unread_reply_pauses_workers(monkeypatch):
    monkeypatch.setattr(task_queue, "MAX_UNREAD_BYTES", 10)
    queue = build_queue("aa", {})
    finish_chunk(queue, queue.claim_chunk(WORKER, 1), [Reply(bytes(10))])

    assert queue.claim_chunk(WORKER, 1) == []
    queue.pop_notification(0)
    assert len(queue.claim_chunk(WORKER, 1)) == 1


def test_memory_limit_delays_tasks():
    queue = TaskQueue()
    queue.memory_limit_bytes = 10
    for memory_bytes in (4, 5, 4, 99, 1):
        add_task(queue, "cost", resources=Resources(memory_bytes=memory_bytes))

    rounds = []
    while chunks := list(iter(lambda: queue.claim_chunk(WORKER, 8), [])):
        rounds.append([chunk[0].task.resources.memory_bytes for chunk in chunks])
        for chunk in chunks:
            finish_chunk(queue, chunk, [Reply()])

    assert rounds == [[4, 5], [4], [99], [1]]


def test_late_reply_of_cancelled_task_is_dropped():
    queue = TaskQueue()
    task = add_task(queue, "cost")
    chunk = queue.claim_chunk(WORKER, 1)

    assert queue.cancel_tasks([task]) == chunk
    finish_chunk(queue, chunk, [Reply()])
    assert queue.pop_notification(0) is None


@given(st.lists(st.sampled_from("abc"), max_size=60), st.integers(1, 4), st.randoms())
def test_partial_chunks_finish_once_in_order(cost_keys, worker_count, random):
    queue = build_queue(cost_keys, {"a": 0.001})
    labels = []
    while chunk := queue.claim_chunk(WORKER, worker_count):
        finish_chunk(queue, chunk, [Reply(seconds=0.01)] * random.randint(1, len(chunk)))
        labels += [task.label for task, _ in iter(lambda: queue.pop_notification(0), None)]

    assert labels == list(range(len(cost_keys)))
    assert queue.unfinished_count == 0
