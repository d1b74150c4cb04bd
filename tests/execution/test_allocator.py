"""The allocator's decisions, against a fake queue, pool, cluster and clock. No Ray is started."""

from collections import deque
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cgpi_ray.execution.allocator import CoreAllocator
from cgpi_ray.execution.cluster.capacity import Capacity


class FakeQueue:
    """Each trained agent is followed by evaluations, and a crashed one is trained again."""

    def __init__(self, agents, evaluations, evaluations_each):
        self.to_train, self.to_evaluate = deque(range(agents)), deque(range(evaluations))
        self.evaluations_each, self.unfinished = evaluations_each, agents + evaluations
        self.received, self.checkpoint, self.chunk_folder = [], None, Path("chunks")

    @property
    def is_over(self):
        return not self.unfinished

    def job(self, item, checkpoint_seconds):
        return SimpleNamespace(
            checkpoint=self.checkpoint, checkpoint_seconds=checkpoint_seconds, chunk_folder=self.chunk_folder, read=None
        )

    def receive(self, item, result):
        self.received.append((item, result))
        if result.crash:
            self.to_train.appendleft(item)
        elif result.last:
            self.to_evaluate.extend([item] * self.evaluations_each)
            self.unfinished += self.evaluations_each - 1


class FakePool:
    """An evaluation ends when a test says so, or when the allocator waits for one."""

    def __init__(self, queue, clock):
        self.queue, self.clock, self.start_times = queue, clock, []

    @property
    def busy(self):
        return len(self.start_times)

    def fill(self, size):
        while self.queue.to_evaluate and self.busy < size:
            self.queue.to_evaluate.popleft()
            self.start_times.append(self.clock())

    def collect(self, timeout):
        if timeout and self.busy:
            self.finish_one()

    def finish_one(self):
        self.start_times.pop(0)
        self.queue.unfinished -= 1


class Simulation:
    """Plays Tune's part around a real allocator."""

    def __init__(self, cores, *, fit=None, growth=0, agents=0, evaluations=0, evaluations_each=1, checkpoint=20):
        self.capacity = Capacity(cores, cores if fit is None else fit, growth)
        self.now, self.trials, self.ids, self.wanted, self.polls = 0.0, {}, count(), [], []
        self.queue = FakeQueue(agents, evaluations, evaluations_each)
        self.pool = FakePool(self.queue, lambda: self.now)
        self.allocator = CoreAllocator(
            self.queue,
            self.pool,
            checkpoint_seconds=checkpoint,
            measure_capacity=self.measure,
            chunk_reader=lambda: "the chunk server",
            on_poll=self.on_poll,
            clock=lambda: self.now,
        )

    def measure(self, wanted):
        self.wanted.append(wanted)
        return self.capacity

    def on_poll(self, cores, silent_seconds):
        self.polls.append((cores, silent_seconds))
        assert len(self.polls) < 10_000, "it polls for ever"

    def settle(self):
        """Asks for jobs until there is none, and returns how many trials and evaluations then run."""
        while job := self.allocator.next_job(trial_id := str(next(self.ids))):
            self.trials[trial_id] = job
        return len(self.trials), self.pool.busy

    def report(self, *, last):
        """The oldest trial reports."""
        trial_id = next(iter(self.trials))
        self.allocator.receive(trial_id, SimpleNamespace(last=last, crash=None))
        if last:
            del self.trials[trial_id]

    def kill(self):
        trial_id = next(iter(self.trials))
        self.allocator.trial_died(trial_id)
        del self.trials[trial_id]
        return trial_id

    def resize(self, capacity):
        self.capacity = capacity
        self.now += 3


@pytest.mark.parametrize(
    ("cores", "agents", "evaluations", "running"),
    [
        (8, 50, 0, (8, 0)),
        (8, 0, 50, (0, 8)),
        (8, 50, 50, (6, 2)),
        (8, 50, 1, (7, 1)),
        (8, 3, 50, (3, 5)),
        (2, 50, 50, (1, 1)),
        (20, 50, 50, (15, 5)),
    ],
)
def test_evaluation_gets_a_quarter_of_the_cores_and_whatever_training_leaves(cores, agents, evaluations, running):
    assert Simulation(cores, agents=agents, evaluations=evaluations).settle() == running


def test_evaluation_gets_the_cores_that_trials_lack_the_memory_for():
    assert Simulation(8, fit=3, agents=50, evaluations=50).settle() == (3, 5)


def test_one_core_takes_turns():
    sim = Simulation(1, agents=3, evaluations_each=2)
    for trained in range(3):
        assert sim.settle() == (1, 0)
        assert sim.queue.unfinished == 3 - trained, "the earlier agents' evaluations are done"
        sim.report(last=True)
    sim.allocator.finish_evaluations()
    assert sim.queue.is_over


def test_trials_wait_for_an_autoscalers_nodes_and_evaluation_goes_on():
    sim = Simulation(2, growth=16, agents=50)
    assert sim.settle() == (18, 0)
    sim.report(last=True)
    assert sim.settle() == (18, 1)


def test_an_autoscaler_is_asked_even_if_no_node_fits_a_trial_yet():
    assert Simulation(2, fit=0, growth=4, agents=50).settle() == (4, 0)


def test_the_cluster_is_measured_every_few_seconds_with_all_the_work_that_is_left():
    sim = Simulation(2, agents=10, evaluations=5)
    assert sim.settle() == (1, 1)
    sim.capacity, sim.now = Capacity(8, 8, 0), 1
    assert sim.settle() == (1, 1)
    sim.now = 3
    assert sim.settle() == (6, 2)
    assert sim.wanted == [15, 15]


@pytest.mark.parametrize(("cores", "checkpoint", "seconds"), [(2, 20, 1), (200, 20, 10), (2000, 20, 20), (200, 0, 1)])
def test_trials_report_less_often_on_a_large_cluster(cores, checkpoint, seconds):
    job = Simulation(cores, agents=1, checkpoint=checkpoint).allocator.next_job("a")
    assert (job.report_seconds, job.checkpoint_seconds) == (seconds, checkpoint)


def test_a_dead_trial_frees_its_core_and_is_reported_once():
    sim = Simulation(2, agents=5)
    sim.settle()
    sim.allocator.trial_died(sim.kill())
    ((item, result),) = sim.queue.received
    assert (item, result.crash.cause) == (0, "its worker died")
    assert sim.settle() == (2, 0)


def test_a_resumed_trial_gets_the_chunk_server_and_the_driver_drops_its_checkpoint():
    sim = Simulation(1, agents=2)
    sim.queue.chunk_folder.mkdir()
    sim.settle()
    assert [job.read for job in sim.trials.values()] == [None]
    sim.report(last=True)
    sim.queue.checkpoint = b"state"
    sim.settle()
    (job,) = sim.trials.values()
    assert (job.read, job.checkpoint) == ("the chunk server", b"state")
    sim.report(last=False)
    assert job.checkpoint is None


def test_silence_is_that_of_the_quietest_running_job():
    sim = Simulation(2, agents=1)

    def shown_at(now):
        sim.now = now
        sim.allocator.poll()
        return sim.polls[-1]

    sim.settle()
    assert shown_at(40) == (2, 40)
    sim.report(last=False)
    assert shown_at(45) == (2, 5)
    sim.report(last=True)
    assert shown_at(50) == (2, 0)
    assert shown_at(57) == (2, 7)


capacities = st.builds(Capacity, st.integers(1, 12), st.integers(1, 12), st.sampled_from([0, 0, 0, 1, 8]))
events = st.sampled_from(["trained", "trained", "reported", "died", "evaluated", "evaluated"]) | capacities


@settings(max_examples=150)
@given(capacities, st.integers(0, 30), st.integers(0, 20), st.integers(0, 4), st.lists(events, max_size=30))
def test_the_rules_hold_in_any_order_of_events(capacity, agents, evaluations, evaluations_each, history):
    cores, fit, growth = capacity
    sim = Simulation(
        cores, fit=fit, growth=growth, agents=agents, evaluations=evaluations, evaluations_each=evaluations_each
    )

    def settle_and_check():
        trials_before, evaluations_before = len(sim.trials), sim.pool.busy
        (trials, evaluating), (cores, fit, growth) = sim.settle(), sim.capacity
        training_waits, evaluation_waits = bool(sim.queue.to_train), bool(sim.queue.to_evaluate)
        share = max(1, cores // 4)
        if trials > trials_before:
            assert trials <= fit + growth, "more trials than the nodes can hold"
        if growth:
            assert not training_waits or trials >= fit + growth, "the autoscaler is not asked for all it can add"
            assert not evaluation_waits or evaluating >= share, "evaluation is starved"
            return
        # After a cluster shrinks, running jobs may outnumber its cores. Then none may start.
        if trials > trials_before or evaluating > evaluations_before:
            assert trials + evaluating <= cores, "more jobs than cores"
        if evaluation_waits or (training_waits and trials < fit):
            assert trials + evaluating >= cores, "a core is idle while work waits"
        if evaluation_waits and trials > trials_before and cores > 1:
            assert evaluating >= share, "a trial took a core from evaluation's share"
        if training_waits and trials < fit and evaluating > evaluations_before:
            assert evaluating <= share, "evaluation took more than its share from waiting trials"

    settle_and_check()
    for event in history:
        if isinstance(event, Capacity):
            sim.resize(event)
        elif event == "evaluated":
            if sim.pool.busy:
                sim.pool.finish_one()
        elif sim.trials and event == "died":
            sim.kill()
        elif sim.trials:
            sim.report(last=event == "trained")
        settle_and_check()
    while sim.trials:
        sim.report(last=True)
        settle_and_check()
    assert not sim.queue.to_train
    sim.allocator.finish_evaluations()
    assert (sim.queue.unfinished, sim.pool.busy) == (0, 0)
