"""The round of `mrad` in Flower's simulation engine, with a client on each core."""

import os

# Flower and Ray should stay on loopback, and report this run to nobody.
os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}

import functools
import sys
from collections.abc import Callable

import flwr
from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg
from flwr.simulation import run_simulation

from benchmarks.peers import fedavg, mrad
from benchmarks.peers.work import ClientUpdates
from benchmarks.race import Contestant

# Each actor reads the data once.
load = functools.cache(ClientUpdates.load)


def train(path: str, message: Message, context: Context) -> Message:
    work = load(path, "cpu", 0, 1)
    model, shard = mrad.mlp(work), work.shards[int(context.node_config["partition-id"])]
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    fedavg.train_client(model, mrad.loss, mrad.sgd(work), fedavg.tensors(shard, "cpu"), work)
    size = MetricRecord({"num-examples": len(shard[1])})
    reply = RecordDict({"arrays": ArrayRecord(model.state_dict()), "metrics": size})
    return Message(reply, reply_to=message)


def serve(work: ClientUpdates, race: Callable[[Contestant], None]) -> None:
    server, client, clients, path = ServerApp(), ClientApp(), len(work.shards), sys.argv[2]
    client.train()(lambda message, context: train(path, message, context))
    model, test = mrad.mlp(work), fedavg.tensors(work.test, "cpu")
    strategy = FedAvg(fraction_evaluate=0, min_train_nodes=clients, min_available_nodes=clients)

    @server.main()
    def main(grid: Grid, context: Context) -> None:
        def run_round() -> float:
            result = strategy.start(grid, ArrayRecord(model.state_dict()), num_rounds=1)
            model.load_state_dict(result.arrays.to_torch_state_dict())
            return fedavg.accuracy(model, test, 1000)

        run_round()
        fedavg.load_weights(model, work, "first")
        check = functools.partial(fedavg.check, model, mrad.loss, work)
        race(Contestant(f"flwr {flwr.__version__}", run_round, check))

    backend = {"client_resources": {"num_cpus": 1}, "init_args": {"include_dashboard": False}}
    run_simulation(server, client, clients, backend_config=backend)
