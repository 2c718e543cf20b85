"""A one-node Kubernetes cluster. Its kubelet asks for no credentials, so it runs only in a sandbox's own network."""

import json
import secrets
from pathlib import Path
from typing import Any

from tests.containers.testbed.engine import STAND_INS, start_containerd
from tests.containers.testbed.sandbox import CGROUPS, PATIENCE, Sandbox, eventually

NODE = "10.200.0.1"
PODS = "10.244.0.0/24"
SERVICES = "10.96.0.0/16"
API_SERVICE = "10.96.0.1"
# The kubelet rewrites these for the whole machine unless they already have its values, so it is shown copies.
_KUBELET_SYSCTLS = {"vm/overcommit_memory": 1, "kernel/panic": 10, "kernel/panic_on_oops": 1}
_DIAGNOSIS = """
kubectl get pods,pvc --all-namespaces
kubectl get events --all-namespaces --field-selector type=Warning | tail -n 30
tail -n 8 var-log/containers/*
"""


class Cluster:
    def __init__(self, sandbox: Sandbox, images: Path) -> None:
        self.sandbox = sandbox
        self._volumes = 0
        sandbox.environment["KUBECONFIG"] = str(sandbox.folder / "kubeconfig")
        sandbox.diagnosis = _DIAGNOSIS
        self._make_network()
        self._start_control_plane()
        self._shield_machine()
        self._start_node(images)

    def kubectl(self, *arguments: object, stdin: str = "") -> str:
        return self.sandbox.run("kubectl", *arguments, stdin=stdin)

    def helm(self, *arguments: object) -> str:
        return self.sandbox.run("helm", *arguments)

    def get(self, *arguments: object) -> Any:
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def create(self, manifest: dict[str, Any]) -> None:
        self.kubectl("create", "--filename=-", stdin=json.dumps(manifest))

    def add_restricted_namespace(self, name: str) -> None:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        eventually(lambda: self.get("serviceaccount", "default", "--namespace", name))

    def add_volume(self, namespace: str, claim: str) -> Path:
        """An empty volume for a claim, as a storage class would make it: root's, and open to `fsGroup`."""
        self._volumes += 1
        folder = self.sandbox.folder / f"volume-{self._volumes}"
        folder.mkdir()
        affinity = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        spec = {
            "capacity": {"storage": "100Gi"},
            "accessModes": ["ReadWriteOnce"],
            "claimRef": {"namespace": namespace, "name": claim},
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [affinity]}},
        }
        metadata = {"name": folder.name}
        self.create({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec})
        return folder

    def add_claim(self, namespace: str, name: str) -> None:
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
        metadata = {"name": name, "namespace": namespace}
        self.create({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})

    def pod_ids(self) -> dict[str, str]:
        return {pod["metadata"]["name"]: pod["metadata"]["uid"] for pod in self.get("pods", "-A")["items"]}

    def await_ready(self) -> None:
        """Until each StatefulSet's latest pod is Ready. Helm succeeds even if no pod is admitted."""

        def check() -> None:
            sets = self.get("statefulsets", "--all-namespaces")["items"]
            pods = {pod["metadata"]["name"]: pod for pod in self.get("pods", "--all-namespaces")["items"]}
            for one in sets:
                name = f"{one['metadata']['name']}-0"
                assert one["status"].get("observedGeneration") == one["metadata"]["generation"] and name in pods, name
                metadata, conditions = pods[name]["metadata"], pods[name]["status"].get("conditions", [])
                assert metadata["labels"]["controller-revision-hash"] == one["status"]["updateRevision"], name
                assert "deletionTimestamp" not in metadata, name
                assert any((each["type"], each["status"]) == ("Ready", "True") for each in conditions), name

        eventually(check)

    def _make_network(self) -> None:
        for change in (
            "link add node0 type bridge",
            f"address add {NODE}/24 dev node0",
            "link set node0 up",
            "route add default dev node0",
        ):
            self.sandbox.run("ip", *change.split())
        # Commands on the node then find Services by name, as a party outside a cluster finds the broker.
        (self.sandbox.folder / "resolv.conf").write_text(f"nameserver {NODE}\n")
        self.sandbox.run("mount", "--bind", "resolv.conf", "/etc/resolv.conf")

    def _start_control_plane(self) -> None:
        run, start, folder = self.sandbox.run, self.sandbox.start, self.sandbox.folder
        run("openssl", "genrsa", "-out", "accounts.key", "2048")
        certificate = "req -x509 -newkey rsa:2048 -nodes -keyout api.key -out api.crt -subj /CN=api -days 2"
        run("openssl", *certificate.split(), "-addext", f"subjectAltName=IP:{NODE},IP:{API_SERVICE}")
        token = secrets.token_hex(16)
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        server = {"server": f"https://{NODE}:6443", "certificate-authority": str(folder / "api.crt")}
        self._write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "testbed", "cluster": server}],
                "users": [{"name": "admin", "user": {"token": token}}],
                "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "admin"}}],
                "current-context": "testbed",
            },
        )
        start("etcd", "--data-dir=etcd", "--unsafe-no-fsync")
        start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--bind-address={NODE}",
            f"--advertise-address={NODE}",
            "--tls-cert-file=api.crt",
            "--tls-private-key-file=api.key",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            f"--service-cluster-ip-range={SERVICES}",
            "--service-account-issuer=testbed",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--kubelet-preferred-address-types=InternalIP",
        )
        eventually(lambda: self.kubectl("get", "--raw=/readyz"))
        alone = ("--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false")
        start(
            "kube-controller-manager",
            *alone,
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=api.crt",
            f"--flex-volume-plugin-dir={folder}/volume-plugins",
            "--pvclaimbinder-sync-period=2s",
            # A busy machine must not be taken for a dead node.
            "--node-monitor-grace-period=1h",
        )
        start("kube-scheduler", *alone)

    def _shield_machine(self) -> None:
        run, folder = self.sandbox.run, self.sandbox.folder
        for setting, value in _KUBELET_SYSCTLS.items():
            copy = folder / setting.replace("/", ".")
            copy.write_text(f"{value}\n")
            run("mount", "--bind", copy, f"/proc/sys/{setting}")
        for place in ("lib", "log"):
            (folder / f"var-{place}").mkdir()
            run("mount", "--bind", folder / f"var-{place}", f"/var/{place}")
        run("mount", "--make-rshared", "/")
        for hierarchy in CGROUPS.glob("*/cgroup.procs"):
            (hierarchy.parent / self.sandbox.cgroup).mkdir(exist_ok=True)
        for setting in ("cpuset.cpus", "cpuset.mems"):
            (CGROUPS / "cpuset" / self.sandbox.cgroup / setting).write_text((CGROUPS / "cpuset" / setting).read_text())

    def _start_node(self, images: Path) -> None:
        start, folder = self.sandbox.start, self.sandbox.folder
        (folder / "cni").mkdir()
        addresses = {"type": "host-local", "subnet": PODS}
        bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True, "ipam": addresses}
        self._write("cni/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
        socket = start_containerd(
            self.sandbox,
            f"""
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "{STAND_INS["pause"]}"
            restrict_oom_score_adj = true
            cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{folder}/cni"}}
            """,
        )
        self.sandbox.run("ctr", "--address", socket, "--namespace=k8s.io", "images", "import", images)
        self._write(
            "kubelet.json",
            {
                "apiVersion": "kubelet.config.k8s.io/v1beta1",
                "kind": "KubeletConfiguration",
                "containerRuntimeEndpoint": f"unix://{socket}",
                "address": NODE,
                "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
                "authorization": {"mode": "AlwaysAllow"},
                "cgroupRoot": f"/{self.sandbox.cgroup}",
                "failSwapOn": False,
                "oomScoreAdj": 0,
                "resolvConf": "",
                "clusterDNS": [NODE],
                "clusterDomain": "cluster.local",
                "imageGCHighThresholdPercent": 100,
                "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
                "volumePluginDir": str(folder / "volume-plugins"),
            },
        )
        node = ("--kubeconfig=kubeconfig", "--hostname-override=node")
        start("kubelet", *node, "--config=kubelet.json", f"--node-ip={NODE}")
        start("kube-proxy", *node, f"--cluster-cidr={PODS}", "--conntrack-max-per-core=0", "--oom-score-adj=0")
        (folder / "Corefile").write_text(
            f"cluster.local {{\n bind {NODE}\n kubernetes {{\n kubeconfig {folder}/kubeconfig testbed\n }}\n}}\n"
        )
        start("coredns", "-conf", "Corefile")
        eventually(lambda: self.get("node", "node"))
        self.kubectl("wait", "--for=condition=Ready", "node/node", f"--timeout={PATIENCE}s")

    def _write(self, name: str, document: dict[str, Any]) -> None:
        path = self.sandbox.folder / name
        path.write_text(json.dumps(document))
        path.chmod(0o600)
