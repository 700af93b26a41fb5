# SPDX-License-Identifier: Apache-2.0
"""scripts/mutate is too slow for CI. This keeps its list in step with the code and the tests."""
from lab.support import TOP
from mutations.mutation import MUTATIONS


def test_each_entry_changes_the_source_and_names_a_test():
    for mutation in MUTATIONS:
        source = (TOP / mutation.file).read_text()
        assert mutation.broken(source) != source
        path, _, function = mutation.test.partition("::")
        tests = (TOP / (f"{path}.c" if path.startswith("tests/unit/") else path)).read_text()
        assert not function or f"def {function}(" in tests, mutation.test
