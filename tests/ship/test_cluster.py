"""Helm against a real API server and its controllers. There is no node, so Pods are made and admitted but never run."""

import base64
import json
import secrets
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from serving import eventually, program
from ship.shipping import CHART, OPTIONS, SCALE_OUT, free_port, helm, running, wait_for


@dataclass
class Namespace:
    api: httpx.Client
    kubeconfig: Path
    name: str

    def helm(self, *words: str, values: dict | None = None) -> None:
        variables = {"KUBECONFIG": str(self.kubeconfig), "HOME": str(self.kubeconfig.parent)}
        done = helm(*words, "--namespace", self.name, values=values, **variables)
        assert done.returncode == 0, done.stderr

    def deploy(self, values: dict, release: str = "driftline") -> None:
        self.helm("upgrade", "--install", release, CHART, values=values)

    def get(self, path: str) -> dict:
        return self.api.get(f"/api/v1/namespaces/{self.name}/{path}").raise_for_status().json()

    def names(self, kind: str) -> list[str]:
        return [each["metadata"]["name"] for each in self.get(kind)["items"]]

    def refusals(self) -> list[str]:
        return [each["message"] for each in self.get("events")["items"] if "PodSecurity" in each["message"]]

    def pods(self, count: int) -> list[dict]:
        eventually(lambda: self.refusals() or len(self.names("pods")) == count)
        assert self.refusals() == []
        return self.get("pods")["items"]

    def tokens(self) -> dict[str, str]:
        return self.get("secrets/driftline-tokens")["data"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    etcd, server, controllers = map(program, ["etcd", "kube-apiserver", "kube-controller-manager"])
    folder, token, port = tmp_path_factory.mktemp("cluster"), secrets.token_hex(), free_port()
    clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    url, certificate = f"https://127.0.0.1:{port}", folder / "certificate.pem"

    signing = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=cluster"]
    signing += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", certificate]
    subprocess.run(signing, cwd=folder, check=True, capture_output=True)
    (folder / "tokens.csv").write_text(f"{token},owner,1,system:masters\n")
    kubeconfig = {
        "clusters": [{"name": "it", "cluster": {"server": url, "certificate-authority": str(certificate)}}],
        "users": [{"name": "it", "user": {"token": token}}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    }
    (folder / "kubeconfig").write_text(json.dumps(kubeconfig))

    storing = [etcd, f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
    storing += [f"--listen-peer-urls={peers}"]
    serving = [
        *(server, f"--etcd-servers={clients}", "--bind-address=127.0.0.1", f"--secure-port={port}"),
        *("--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"),
        *(f"--tls-cert-file={certificate}", "--tls-private-key-file=key.pem", "--token-auth-file=tokens.csv"),
        *("--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem"),
        *(f"--service-account-issuer={url}", "--disable-admission-plugins=ServiceAccount"),
    ]
    controlling = [controllers, "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false"]
    controlling += ["--controllers=statefulset,deployment,replicaset,garbagecollector"]
    trust, headers = ssl.create_default_context(cafile=certificate), {"authorization": f"Bearer {token}"}
    with (
        running(storing, folder / "etcd.log"),
        running(serving, folder / "server.log") as process,
        httpx.Client(base_url=url, verify=trust, headers=headers, timeout=60, trust_env=False) as api,
    ):
        wait_for(api, "/readyz", process, folder / "server.log")
        with running(controlling, folder / "controllers.log"):
            yield api, folder / "kubeconfig"


@pytest.fixture
def restricted(cluster):
    api, kubeconfig = cluster
    metadata = {"generateName": "ml-", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    made = api.post("/api/v1/namespaces", json={"metadata": metadata}).raise_for_status().json()
    return Namespace(api, kubeconfig, made["metadata"]["name"])


@pytest.mark.parametrize("options", [{}, OPTIONS, {"maintenance": True}], ids=["plain", "everything", "maintenance"])
def test_the_embedded_pod_is_admitted_with_its_volume(restricted, options):
    restricted.deploy(options)
    [pod] = restricted.pods(1)
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "data-driftline-0"}} in pod["spec"]["volumes"]
    assert restricted.names("persistentvolumeclaims") == ["data-driftline-0"]


@pytest.mark.parametrize(
    ("options", "count"), [({}, 3), (OPTIONS | {"autoscaling": {"enabled": True}}, 1)], ids=["plain", "everything"]
)
def test_scale_out_pods_are_admitted(restricted, options, count):
    restricted.deploy(SCALE_OUT | options)
    assert {pod["metadata"]["ownerReferences"][0]["kind"] for pod in restricted.pods(count)} == {"ReplicaSet"}
    assert restricted.names("persistentvolumeclaims") == []


def test_this_cluster_does_refuse_a_pod_that_runs_as_root(restricted):
    restricted.deploy({"podSecurityContext": {"runAsUser": 0}})
    assert "runAsUser=0" in eventually(restricted.refusals)[0]
    assert restricted.names("pods") == []


def test_the_longest_release_name_and_the_owners_claim_still_give_a_pod(restricted):
    restricted.deploy({"persistence": {"existingClaim": "mine"}}, release="a" * 53)
    [pod] = restricted.pods(1)
    assert {"name": "data", "persistentVolumeClaim": {"claimName": "mine"}} in pod["spec"]["volumes"]


def test_an_upgrade_replaces_a_pod_that_never_became_ready(restricted):
    restricted.deploy({"image": {"tag": "mistyped"}})
    restricted.pods(1)
    restricted.deploy({"image": {"tag": "2"}})
    eventually(
        lambda: [pod["spec"]["containers"][0]["image"] for pod in restricted.get("pods")["items"]] == ["driftline:2"]
    )


def test_tokens_and_data_outlast_upgrades_a_reinstall_and_the_move_to_scale_out(restricted):
    restricted.deploy({})
    restricted.pods(1)
    first = restricted.tokens()

    restricted.deploy({"tokens": {"ingest": None, "on-call": {"role": "operator"}}})
    second = restricted.tokens()
    assert second == {"admin": first["admin"], "prometheus": first["prometheus"], "on-call": second["on-call"]}
    assert base64.b64decode(second["on-call"]).startswith(b"dl_")

    restricted.helm("uninstall", "driftline")
    eventually(lambda: not restricted.names("pods"))
    for values in ({}, SCALE_OUT):
        restricted.deploy(values)
        assert [restricted.tokens()[name] for name in ("admin", "prometheus")] == [first["admin"], first["prometheus"]]
    eventually(lambda: "driftline-0" not in restricted.names("pods"))
    [claim] = restricted.get("persistentvolumeclaims")["items"]
    assert "deletionTimestamp" not in claim["metadata"]
