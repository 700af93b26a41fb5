# SPDX-License-Identifier: Apache-2.0
"""refitctl validate takes the keys that the CRDs have, and refuses those that the API server would."""
import json

import pytest
import yaml

from lab.objects import bfb, dpu_set, flavor, host_config, machine_config, policy, pool
from lab.support import TOP

SAMPLES = {"machineconfigs": machine_config(), "hostconfigs": host_config(), "machineconfigpools": pool(),
           "rolloutpolicies": policy(), "dpusets": dpu_set(), "bfbs": bfb("https://example.com/a.bfb"),
           "dpuflavors": flavor()}
EXAMPLES = {"string": "a", "integer": 1, "boolean": True}


def spec_schema(plural):
    crd = yaml.safe_load((TOP / f"deploy/chart/crds/{plural}.yaml").read_text())
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]


def example(schema):
    if "enum" in schema:
        return schema["enum"][-1]
    if schema.get("type") == "array":
        return [example(schema["items"])]
    if schema.get("type") == "object":
        return {key: example(schema["properties"][key]) for key in schema.get("required", [])}
    return "/a" if schema.get("pattern") == "^/" else EXAMPLES.get(schema.get("type"), 1)


def with_a_slip(schema, value):
    """Copies of VALUE, each with an unknown key in another of the mappings that SCHEMA closes."""
    if schema.get("type") == "array":
        yield from ([each] for each in with_a_slip(schema["items"], example(schema["items"])))
    if "properties" in schema and not schema.get("x-kubernetes-preserve-unknown-fields"):
        yield {**value, "mispelt": "a"}
    for key, inner in schema.get("properties", {}).items():
        yield from ({**value, key: each} for each in with_a_slip(inner, value.get(key) or example(inner)))


def whole(schema):
    if schema.get("type") == "array":
        return [whole(schema["items"])]
    return {key: whole(inner) for key, inner in schema["properties"].items()} if "properties" in schema \
        else example(schema)


def verdicts(host, items):
    named = [{**item, "metadata": {**item["metadata"], "name": f"n{number}"}} for number, item in enumerate(items)]
    return json.loads(host.ctl("validate", "--json", host.save(*named), status=None).stdout)[:len(items)]


@pytest.mark.parametrize("plural", SAMPLES)
def test_an_unknown_key_is_refused_wherever_the_api_server_refuses_it(host, plural):
    sample = SAMPLES[plural]
    items = [{**sample, "spec": spec} for spec in with_a_slip(spec_schema(plural), sample["spec"])]
    items.append({**sample, "metadata": {**sample["metadata"], "mispelt": "a"}})
    results = verdicts(host, items)
    assert len(results) == len(items) > 1
    assert [item["spec"] for item, result in zip(items, results) if "mispelt" not in result.get("error", "")] == []


@pytest.mark.parametrize("plural", ["machineconfigpools", "dpusets", "bfbs"])
def test_no_key_of_a_crd_is_unknown(host, plural):
    result, = verdicts(host, [{**SAMPLES[plural], "spec": whole(spec_schema(plural))}])
    assert "not a known field" not in result.get("error", "") and " must be a " not in result.get("error", "")


def test_a_label_that_yaml_reads_as_no_string_is_refused(host):
    item = pool()
    item["metadata"]["labels"] = {"canary": True}
    assert "the value of canary must be a string" in host.ctl("validate", item, status=1).stderr
