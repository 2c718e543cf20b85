"""Several RabbitMQ nodes on loopback, which form a cluster by the settings that the chart gives its own."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from coxveil.operator.serving.local_broker import LocalBroker
from coxveil.party.files import write_secret
from tests.support.broker import installed_rabbitmq


class Node(LocalBroker):
    def __init__(self, server: Path, files: Path, folder: Path, port: int, name: str, peers: list[str]) -> None:
        super().__init__(server, files, folder, port)
        self.name, self._peers = name, peers
        self._settings["RABBITMQ_NODENAME"] = name

    def share_name_server(self, first: "Node") -> None:
        """The nodes of one machine find each other through one epmd, which outlives any of them."""
        if first._epmd is None:
            first._epmd = first._spawn("epmd")
            first._await_port(first._epmd, first._epmd_port)
        self._epmd, self._settings["ERL_EPMD_PORT"] = first._epmd, str(first._epmd_port)

    def _configuration(self) -> str:
        peers = (f"cluster_formation.classic_config.nodes.{n} = {peer}\n" for n, peer in enumerate(self._peers, 1))
        return (
            f"{super()._configuration()}cluster_formation.peer_discovery_backend = classic_config\n{''.join(peers)}"
            f"cluster_formation.target_cluster_size_hint = {len(self._peers)}\n"
            "cluster_partition_handling = pause_minority\n"
        )


class Cluster:
    """Stands in for a `LocalBroker`. Each of `nodes` can be killed and started alone."""

    def __init__(self, files: Path, folder: Path, ports: list[int]) -> None:
        if (server := installed_rabbitmq()) is None:
            raise RuntimeError("A cluster needs an installed RabbitMQ. Run scripts/ensure-rabbitmq --conda.")
        names, cookie = [f"coxveil-{port}@localhost" for port in ports], secrets.token_hex(32)
        self.nodes = [
            Node(server, files, folder / str(port), port, name, names) for port, name in zip(ports, names, strict=True)
        ]
        for node in self.nodes:
            node.folder.mkdir(mode=0o700, parents=True)
            write_secret(node.folder / ".erlang.cookie", cookie)

    @property
    def running(self) -> bool:
        return all(node.running for node in self.nodes)

    def start(self) -> None:
        """Together, since a node that stopped early waits for those that stopped after it."""
        for node in self.nodes:
            node.share_name_server(self.nodes[0])
        with ThreadPoolExecutor() as pool:
            list(pool.map(Node.start, [node for node in self.nodes if not node.running]))

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def close(self) -> None:
        self.kill()
        for node in self.nodes:
            node.close()

    def run(self, *command: str) -> str:
        return next(node for node in self.nodes if node.running).run(*command)

    def apply(self) -> None:
        next(node for node in self.nodes if node.running).apply()
