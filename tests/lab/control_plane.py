# SPDX-License-Identifier: Apache-2.0
"""etcd, kube-apiserver and kube-controller-manager, with TLS, RBAC and NodeRestriction, and Refit's chart applied."""
import base64
import json
import shutil
import signal

from .api import EVERYWHERE, KINDS, Api, ApiError, path_of
from .pki import Authority
from .support import TOOLS, TOP, Process, free_port, run, wait_for

ETCD = shutil.which("etcd", path=TOOLS / "bin") or "etcd"
# Several control planes share the cores in a test run. These save them CPU time, for some memory.
THRIFTY_GO = {"GOMAXPROCS": "1", "GOGC": "400"}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
    "rules": [{"level": "Request", "resources": [{"resources": ["pods/eviction"]}],
               "userGroups": ["system:serviceaccounts:refit-system"]},
              {"level": "Metadata", "userGroups": ["system:nodes", "system:serviceaccounts:refit-system"]},
              {"level": "None"}],
}
POD_CONTROLLERS = (",daemonset,deployment,replicaset,garbagecollector,root-ca-cert-publisher,persistentvolume-binder"
                   ",attachdetach")
REFIT_KINDS = ["MachineConfigPool", "MachineConfig", "RolloutPolicy", "DPUSet", "DPU", "DPUDevice", "BFB", "DPUFlavor",
               "DPUNodeMaintenance", "HostConfig", "NodeMaintenance"]
GRANT_KINDS = [("ClusterRoleBinding", None), ("ClusterRole", None), ("RoleBinding", "refit-targets"),
               ("Role", "refit-targets")]


class ControlPlane:
    def __init__(self, directory, address="127.0.0.1", durable=True, runs_pods=False, with_refit=True,
                 audit_policy=AUDIT_POLICY):
        self.with_refit, self.audit_policy = with_refit, audit_policy
        self.directory, self.address, self.durable, self.runs_pods = directory, address, durable, runs_pods
        self.processes = []

    def __enter__(self):
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for process in reversed(self.processes):
            process.stop(signal.SIGKILL)

    def _spawn(self, name, *command):
        self.processes.append(Process(command, self.directory / f"{name}.log", None if self.durable else THRIFTY_GO))
        return self.processes[-1]

    def _start(self):
        self.authority = Authority(self.directory / "pki")
        self.port = free_port()
        self.audit_log = self.directory / "audit.log"
        (self.directory / "audit.json").write_text(json.dumps(self.audit_policy))
        self.signing_key = self.authority.issue("service-accounts")
        self.server = self._start_server(self._start_etcd())

        admin = self.authority.issue("admin", "system:masters")
        self.api = Api(self.address, self.port, self.authority.certificate, admin)
        self.kubeconfig = self.write_kubeconfig("admin", self.certificate_user(admin))
        self.await_ready()
        self._spawn("controller-manager", TOOLS / "bin/kube-controller-manager", f"--kubeconfig={self.kubeconfig}",
                    "--secure-port=0", "--leader-elect=false", f"--root-ca-file={self.authority.certificate}",
                    "--controllers=disruption,serviceaccount,job" + POD_CONTROLLERS * self.runs_pods)
        if self.runs_pods:
            self._spawn("scheduler", TOOLS / "bin/kube-scheduler", f"--kubeconfig={self.kubeconfig}", "--secure-port=0",
                        "--leader-elect=false")
        if self.with_refit:
            self._install_refit()

    def _install_refit(self):
        """All of it but the pods."""
        chart = TOP / "deploy/chart"
        self.kubectl("apply", *(f"--filename={path}" for path in [
            chart / "crds", chart / "templates/namespaces.yaml", chart / "templates/admission.yaml",
            *chart.glob("templates/rbac-*.yaml")]))
        for kind in REFIT_KINDS:
            wait_for(lambda: self.answers(path_of(kind, None, EVERYWHERE)), f"the {kind} CRD")
        wait_for(lambda: self.api.get("ServiceAccount", "default", "default"), "the controller manager")

        self.coordinator_token = self.token("refit-coordinator")
        self.coordinator_kubeconfig = self.write_kubeconfig("coordinator", {"token": self.coordinator_token})

    def let_nodes_read_all_configs(self):
        """As the chart's value does, for agents that no Refit coordinator drives."""
        self.kubectl("apply", "-f", "-", input=run(
            TOOLS / "bin/helm", "template", TOP / "deploy/chart", "--set=agent.readAllConfigs=true",
            "--show-only=templates/read-all-configs.yaml"))

    def token(self, account):
        return self.api.request("POST", path_of("ServiceAccount", account, None, "token"),
                                {"spec": {"expirationSeconds": 7 * 86400}})["status"]["token"]

    def start_afresh(self):
        """The same address and authority, on an empty etcd."""
        for process in reversed(self.processes):
            process.stop(signal.SIGKILL)
        shutil.rmtree(self.directory / "etcd")
        for process in self.processes:
            process.start()
            if process is self.server:
                self.await_ready()
        self._install_refit()

    def _start_etcd(self):
        ports = free_port(), free_port()
        clients, peers = (f"https://127.0.0.1:{port}" for port in ports)
        own = Authority(self.directory / "etcd-pki")
        certificate, key = own.issue("etcd")
        self.etcd_api = Api("127.0.0.1", ports[0], own.certificate, (certificate, key))
        secured = [f"--{side}{option}" for side in ("", "peer-") for option in (
            f"cert-file={certificate}", f"key-file={key}", f"trusted-ca-file={own.certificate}", "client-cert-auth")]
        self.etcd = self._spawn(
            "etcd", ETCD, f"--data-dir={self.directory}/etcd", f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}", f"--listen-peer-urls={peers}", *secured,
            f"--initial-advertise-peer-urls={peers}", f"--initial-cluster=default={peers}",
            *([] if self.durable else ["--unsafe-no-fsync"]))
        return [f"--etcd-servers={clients}", f"--etcd-cafile={own.certificate}", f"--etcd-certfile={certificate}",
                f"--etcd-keyfile={key}"]

    def _start_server(self, etcd):
        certificate, key = self.authority.issue("apiserver", address=self.address)
        return self._spawn(
            "apiserver", TOOLS / "bin/kube-apiserver", *etcd, f"--bind-address={self.address}",
            f"--advertise-address={self.address}", f"--secure-port={self.port}", "--endpoint-reconciler-type=none",
            f"--tls-cert-file={certificate}", f"--tls-private-key-file={key}",
            f"--client-ca-file={self.authority.certificate}", "--authorization-mode=Node,RBAC", "--allow-privileged",
            "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
            "--disable-admission-plugins=TaintNodesByCondition",
            f"--service-account-key-file={self.signing_key[0]}",
            f"--service-account-signing-key-file={self.signing_key[1]}",
            "--service-account-issuer=https://kubernetes.default.svc", "--service-cluster-ip-range=10.96.0.0/24",
            f"--audit-policy-file={self.directory}/audit.json", f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=4096",
            # Debian 12's etcd has no streaming lists.
            "--feature-gates=WatchList=false")

    def compact(self):
        revision = self.etcd_api.request("POST", "/v3/kv/range", {"key": "AA=="})["header"]["revision"]
        self.etcd_api.request("POST", "/v3/kv/compaction", {"revision": revision})

    def answers(self, path):
        try:
            return self.api.request("GET", path)
        except (ApiError, OSError):
            return False

    def await_ready(self):
        wait_for(lambda: self.answers("/readyz"), "the API server", timeout=120, interval=0.1)

    @staticmethod
    def certificate_user(identity):
        return {"client-certificate-data": _encoded(identity[0]), "client-key-data": _encoded(identity[1])}

    def write_kubeconfig(self, name, user, **cluster):
        path = self.directory / f"{name}.kubeconfig"
        cluster = {"server": f"https://{self.address}:{self.port}",
                   "certificate-authority-data": _encoded(self.authority.certificate), **cluster}
        path.write_text(json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}], "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}]}))
        return path

    def node_identity(self, name):
        return self.authority.issue(f"system:node:{name}", "system:nodes")

    def node_kubeconfig(self, name, **cluster):
        return self.write_kubeconfig(f"node-{name}", self.certificate_user(self.node_identity(name)), **cluster)

    def kubectl(self, *arguments, **options):
        return run(TOOLS / "bin/kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.directory}/cache",
                   *arguments, **options)

    def audit_mark(self):
        return self.audit_log.stat().st_size if self.audit_log.exists() else 0

    def requests_since(self, mark, user=""):
        """The finished requests of Refit's programs, watches aside."""
        with self.audit_log.open() as log:
            log.seek(mark)
            events = [json.loads(line) for line in log if line.endswith("\n")]
        return [{"objectRef": {"resource": event["requestURI"]}, **event} for event in events
                if event["verb"] != "watch" and user in event["user"]["username"]]

    def clear(self):
        """Deletes all that a test may have made."""
        places = [(kind, KINDS[kind][2]) for kind in REFIT_KINDS + ["Node", "PodDisruptionBudget", "Pod", "Event"]]
        places += [(kind, "refit-system") for kind in ("Lease", "ConfigMap", "Secret", "DPUDevice", "Job", "Pod")]
        places += [("VolumeAttachment", None)]
        places += [("Secret", "refit-targets"), ("ConfigMap", "default"), ("RoleBinding", "default")]
        places += [(kind, "refit-system") for kind in ("DPUSet", "DPU", "BFB", "DPUFlavor", "Event")]
        places += [("NodeMaintenance", "refit-system")]
        for kind in ("DPUSet", "DPU", "MachineConfigPool", "RolloutPolicy", "NodeMaintenance"):
            for item in self.api.list(kind):
                self.api.patch(kind, item["metadata"]["name"], {"metadata": {"finalizers": None}},
                               item["metadata"].get("namespace"))
        for kind, namespace in places:
            self.api.request("DELETE", path_of(kind, None, namespace),
                             {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
        for kind, namespace in GRANT_KINDS:
            self.api.request("DELETE", path_of(kind, None, namespace) + "?labelSelector=refit.dev/grant")
        self.api.request("DELETE",
                         path_of("ClusterRoleBinding") + "?fieldSelector=metadata.name=refit-agent-all-configs")


def _encoded(path):
    return base64.b64encode(path.read_bytes()).decode()
