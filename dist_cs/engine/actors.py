"""Partition workers as Ray actors. Boundary rows travel from actor to actor as object references."""

from collections.abc import Iterable
from typing import Any

import ray
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from dist_cs.engine.blocks import Blocks
from dist_cs.engine.faults import WorkerLost, raise_for, root_cause
from dist_cs.engine.group import Group, Step, Ticket
from dist_cs.engine.placement import Placement
from dist_cs.engine.runtime import own_node_lost
from dist_cs.engine.tasks import one_thread
from dist_cs.engine.worker import Loadable, Message, PartitionWorker, Shared

_WATCH_SECONDS = 5.0


class PartitionActor:
    """Fits a `PartitionWorker` to Ray's calling rules: one object per message, in and out."""

    def load(self, partition: Loadable, threads: int) -> list[int]:
        """Take up a partition, and return how many rows the worker sends to each other one."""
        one_thread().__enter__()  # for the life of the actor
        self._worker = PartitionWorker(partition, threads)
        self._peers = self._worker.partition.peers
        return [len(rows) for rows in self._worker.partition.sends]

    def execute(self, step: Step, args: tuple[Any, ...], share: tuple[Shared, ...], *messages: Message) -> Any:
        inbox = dict(zip(self._peers, messages, strict=False))
        result, outbox = self._worker.execute(step, args, share, inbox)
        return (result, *(outbox[peer] for peer in self._peers)) if share and self._peers else result

    def send(self, step: Step, args: tuple[Any, ...]) -> Any:
        messages = step(self._worker, *args)
        return messages if len(messages) > 1 else messages[0]

    def receive(self, step: Step, args: tuple[Any, ...], *messages: Any) -> None:
        step(self._worker, messages, *args)


class ActorGroup(Group):
    """One actor per partition, in a placement that the group releases when it closes or fails to start."""

    def __init__(self, blocks: Blocks, partitions: Iterable[Loadable], placement: Placement) -> None:
        self._actors: list[Any] = []
        self._peers: list[list[int]] = []
        self._unchecked: list[Any] = []
        self._placement = placement
        try:
            super().__init__(blocks, placement.size)
            remote = ray.remote(num_cpus=placement.cpus)(PartitionActor)
            for rank in range(self.size):
                strategy = PlacementGroupSchedulingStrategy(placement.group, placement_group_bundle_index=rank)
                self._actors.append(remote.options(scheduling_strategy=strategy).remote())
            pairs = zip(self._actors, partitions, strict=True)
            sent = self.collect([actor.load.remote(partition, placement.cpus) for actor, partition in pairs])
            self._peers = [[peer for peer, rows in enumerate(counts) if rows] for counts in sent]
            self._most_sent = max(map(sum, sent))
        except BaseException:
            self.close()
            raise

    def _shuffle(self, send: Step, receive: Step, args: tuple[Any, ...]) -> None:
        shared = ray.put(args)
        sent = [actor.send.options(num_returns=self.size).remote(send, shared) for actor in self._actors]
        by_receiver = zip(*sent, strict=True) if self.size > 1 else [sent]
        pairs = zip(self._actors, by_receiver, strict=True)
        self.collect([actor.receive.remote(receive, shared, *messages) for actor, messages in pairs])

    def collect(self, ticket: Ticket) -> list[Any]:
        # Steps whose results nobody asks for can fail too.
        waiting, self._unchecked = self._unchecked, []
        while True:
            try:
                return ray.get(waiting + ticket, timeout=_WATCH_SECONDS)[len(waiting) :]
            except ray.exceptions.GetTimeoutError:
                # An actor whose machine went before it had started is not dead: it would wait for another for ever.
                if not self._placement.intact():
                    raise WorkerLost("Lost the machine of a worker") from None
            except ray.exceptions.RayError as error:
                raise_for(error, self._blamed(error))

    def close(self) -> None:
        if not own_node_lost():  # a dead Ray would never answer
            for actor in self._actors:
                ray.kill(actor)
        self._placement.release()

    def _execute(
        self, rank: int, step: Step, args: tuple[Any, ...], share: tuple[Shared, ...], inbox: dict[int, Any]
    ) -> tuple[Any, dict[int, Any]]:
        peers = self._peers[rank] if share else []
        call = self._actors[rank].execute.options(num_returns=1 + len(peers))
        returned = call.remote(step, args, share, *(inbox[peer] for peer in sorted(inbox)))
        result, *messages = returned if peers else [returned]
        self._unchecked.append(result)
        return result, dict(zip(peers, messages, strict=True))

    def _blamed(self, error: BaseException) -> str:
        dead = getattr(root_cause(error), "actor_id", None)
        ranks = [rank for rank, actor in enumerate(self._actors) if actor._actor_id.hex() == dead]
        return f"the worker of partition {ranks[0] + 1} of {self.size}" if ranks else "a worker"
