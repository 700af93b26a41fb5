# SPDX-License-Identifier: Apache-2.0
"""The entries of rules.yaml."""
import dataclasses
import re
from pathlib import Path

import yaml


@dataclasses.dataclass
class Mutation:
    rule: str
    file: str
    find: str
    put: str
    test: str

    def broken(self, source):
        """White space does not count, so that an entry outlasts a reformatting."""
        pattern = r"\s*".join(map(re.escape, self.find.split()))
        changed, count = re.subn(pattern, lambda _: self.put, source)
        if count != 1:
            raise LookupError(f'{self.file} has "{self.find}" {count} times; update the entry "{self.rule}"')
        return changed


MUTATIONS = [Mutation(**entry) for entry in yaml.safe_load(Path(__file__).with_name("rules.yaml").read_text())]
