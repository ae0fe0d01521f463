"""Picks the node for each row, from the driver's picture of the cluster."""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable
from itertools import count
from typing import Any

from .frames import KEY_BYTES
from .node import Node
from .requests import Entry


class Router:
    """It has a `Node` for each host of the local data centre. Only the pool's thread uses it."""

    def __init__(
        self, metadata: Any, local_hosts: Callable[[], list[Any]], consistency: int
    ) -> None:
        self.nodes: dict[Any, Node] = {}  # by endpoint
        self._metadata, self._local_hosts, self._consistency = metadata, local_hosts, consistency
        self._token_map: Any = None
        self._keyspace: Any = None
        self._ring: list[Any] = []
        self._choices: dict[int, list[Node]] = {}  # by range of the ring, filled as needed
        self._turns = count(random.SystemRandom().randrange(1 << 16))  # ranks start apart

    def refresh(self) -> list[Node]:
        """Follows a change of the ring. Returns the nodes that have left."""
        token_map = self._metadata.token_map
        if token_map is self._token_map and self.nodes:
            return []
        self._token_map, before = token_map, self.nodes
        self._ring = [token.value for token in token_map.ring] if token_map else []
        self.nodes = {
            host.endpoint: before.get(host.endpoint) or self._new_node(host)
            for host in self._local_hosts()
        }
        self.forget_choices()
        return [node for endpoint, node in before.items() if endpoint not in self.nodes]

    def _new_node(self, host: Any) -> Node:
        problem = f"{host.endpoint} is down" if host.is_up is False else None
        return Node(host.endpoint, self._consistency, problem)

    def forget_choices(self) -> None:
        """For when a node has gone down or come up."""
        self._choices.clear()

    def up(self) -> list[Node]:
        return [node for node in self.nodes.values() if not node.problem]

    def route(self, keyspace: str, entries: list[Entry]) -> dict[Node, list[Entry]]:
        """A row's replicas take turns. There must be at least one node."""
        if len(self.nodes) == 1:
            return dict.fromkeys(self.nodes.values(), entries)
        if (described := self._metadata.keyspaces.get(keyspace)) is not self._keyspace:
            self._keyspace = described  # its replication may have changed
            self.forget_choices()
        ring, choices = self._ring, self._choices
        token_of = self._token_map.token_class.hash_fn if ring else bytes
        routed: defaultdict[Node, list[Entry]] = defaultdict(list)
        for entry, turn in zip(entries, self._turns, strict=False):
            place = bisect_left(ring, token_of(entry[2][:KEY_BYTES]))
            nodes = choices.get(place) or self._choose(keyspace, place)
            routed[nodes[turn % len(nodes)]].append(entry)
        return routed

    def _choose(self, keyspace: str, place: int) -> list[Node]:
        """The replicas that are up. Any node can fetch a row from the others, though."""
        hosts = []
        if self._ring:
            token = self._token_map.ring[place % len(self._ring)]
            hosts = self._token_map.get_replicas(keyspace, token)
        replicas = filter(None, (self.nodes.get(host.endpoint) for host in hosts))
        chosen = [node for node in replicas if not node.problem]
        self._choices[place] = chosen or self.up() or list(self.nodes.values())
        return self._choices[place]
