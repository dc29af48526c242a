"""A round of gossip in fluke, on the graph that jswarm's UAVs formed.

python -m benchmarks.peers.fluke_gossip WORKLOAD.npz NETWORK FORM ROUNDS

fluke's own gossip client sends to one neighbour. This one does the work of D-PSGD, through fluke's
channel and training loop. In its tuned form it sends bare weights, and its network is compiled.
"""

import copy
import json
import resource
import sys
import time

import networkx
import numpy as np
import torch
from fluke import DDict, FlukeENV
from fluke.algorithms.decentralized import AbstractDFLClient, GossipDFL, Topology
from fluke.comm import Message
from fluke.config import OptimizerConfigurator
from fluke.data import FastDataLoader

from benchmarks.peers import fedavg, mrad, shang
from benchmarks.peers.work import ClientUpdates


class Client(AbstractDFLClient):
    def local_update(self, round: int) -> None:
        self.optimizer = None  # Fresh in each round, as jswarm's is.
        self.fit()
        self.send_model()

    def send_model(self) -> None:
        weights = [value.clone() for value in self.floats()]
        for neighbour in self.neighbours:
            message = Message(weights, "model", self.index, inmemory=True)
            self.channel.send(message, neighbour)

    @torch.no_grad()
    def mix(self, degree: dict[int, int]) -> None:
        own = self.floats()
        messages = self.channel.receive_all(self.index, msg_type="model")
        shares = [1 / (1 + max(degree[self.index], degree[x.sender])) for x in messages]
        torch._foreach_mul_(own, 1 - sum(shares))
        for message, share in zip(messages, shares, strict=True):
            torch._foreach_add_(own, message.payload, alpha=share)

    def floats(self) -> list[torch.Tensor]:
        return [x for x in self.model.state_dict().values() if x.is_floating_point()]


class Gossip(GossipDFL):
    def finalize(self) -> None:
        """It would train and score every client once more."""


def main(path: str, network: str, form: str, rounds: str) -> None:
    work, tuned = ClientUpdates.load(path, "cpu", 0, 1), form == "tuned"
    FlukeENV().set_eval_cfg(pre_fit=False, post_fit=False, locals=False, server=False)
    graph = networkx.empty_graph(len(work.shards))
    graph.add_edges_from(np.load(path)["edges"].tolist())
    if network == "shang":
        model, loss, optimizer = shang.network(work, hoist=tuned), shang.loss, {"name": "Adam"}
        model = model.to(memory_format=torch.channels_last) if tuned else model
    else:
        model, loss = mrad.mlp(work), mrad.loss
        optimizer = {"name": "SGD", "momentum": work.settings["training.optimizer.momentum"] or 0}
    fedavg.load_weights(model, work, "first")
    optimizer |= {"lr": work.learning_rate, "fused": tuned or None}

    def client(index: int) -> Client:
        own = copy.deepcopy(model)
        if network == "shang":
            own = shang.Resetting(torch.compile(own, dynamic=False) if tuned else own)
        examples = fedavg.tensors(work.shards[index], "cpu")
        batches = FastDataLoader(
            *examples, num_labels=10, batch_size=work.batch_size, shuffle=True, skip_singleton=False
        )
        configurator = OptimizerConfigurator(DDict(optimizer))
        neighbours = list(graph[index])
        return Client(index, own, neighbours, batches, None, configurator, loss, work.epochs)

    clients = [client(index) for index in graph]
    gossip, seconds = Gossip(len(clients), None, {}, Topology(graph), clients), []
    for round_ in range(int(rounds)):
        if tuned and round_ == 2:  # A small network may be quicker on one thread.
            torch.set_num_threads(1)
        began = time.perf_counter()
        gossip.run(1)
        for each in clients:
            each.mix(graph.degree)
        seconds.append(time.perf_counter() - began)
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print("\n" + json.dumps({"round_s": min(seconds), "peak_bytes": peak_bytes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
