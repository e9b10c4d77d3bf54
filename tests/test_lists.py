import pytest
from folders import PROJECT


@pytest.mark.parametrize("name", ["quick.txt", "long.txt", "llvmpipe.txt"])
def test_a_list_names_tests_that_exist(name):
    """If this fails after a test was renamed or moved, mend its line in that list."""
    for line in (PROJECT / "tests" / name).read_text().splitlines():
        if not line or line.startswith("#"):
            continue
        file, _, test = line.partition("::")
        source = (PROJECT / file).read_text(encoding="utf-8")
        assert not test or f"def {test.partition('[')[0]}(" in source, line
