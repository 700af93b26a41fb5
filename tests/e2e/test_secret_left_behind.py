# SPDX-License-Identifier: Apache-2.0
"""A Secret's file that someone has changed stays when its entry leaves, and still holds the value."""
import json

from lab.objects import host_config, host_secret, quiet_policy
from lab.others import append

TOKEN = {"path": "/etc/token", "secret": {"name": "app", "key": "token"}}


def test_what_a_command_quotes_of_it_stays_private(host):
    host.apply(quiet_policy(), host_config(TOKEN), host_secret(token="pin-1"))
    append(host, TOKEN["path"], " theirs")
    for text in "one", "two":
        host.apply(quiet_policy(), host_config({"path": "/etc/motd", "text": text}))
    assert host.read(TOKEN["path"]) == "pin-1 theirs"

    result = host.apply("--tool=check=cd $REFIT_ROOT/etc; ! grep -q three motd || ! cat token",
                        quiet_policy(health={"timeout": "0", "commands": [["check"]]}),
                        host_config({"path": "/etc/motd", "text": "three"}), status=1)
    assert "Unhealthy" in result.stderr
    assert "pin-1" not in result.stdout + result.stderr + json.dumps(host.journal())
