# SPDX-License-Identifier: Apache-2.0
"""Deployments under disruption budgets, and the kubelets that run what the real scheduler gives them."""
from lab.objects import disruption_budget, manifest, ready

REPLICAS = {"web": 6, "database": 4}
MIN_AVAILABLE = {"web": 4, "database": 2}


def deploy(api):
    for name, replicas in REPLICAS.items():
        labels = {"app": name}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "main", "image": "none"}]}}
        api.apply(disruption_budget(name, labels, MIN_AVAILABLE[name]), manifest(
            "Deployment", name, {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}))


def is_running(pod):
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]


def run_pods(api):
    """Returns whether all were running."""
    pods = api.list("Pod")
    for pod in pods:
        if "deletionTimestamp" in pod["metadata"]:
            api.delete("Pod", pod["metadata"]["name"])
        elif pod["spec"].get("nodeName") and not is_running(pod):
            api.patch("Pod", pod["metadata"]["name"], {"status": {"phase": "Running", **ready()}}, subresource="status")
    return sum(map(is_running, pods)) == sum(REPLICAS.values())


def report_boots(fleet, workers):
    for worker in workers:
        if fleet.nodes[worker.name].item["status"]["nodeInfo"]["bootID"] != (boot := worker.boot_id()):
            fleet.api.patch("Node", worker.name, {"status": {"nodeInfo": {"bootID": boot}}}, subresource="status")
