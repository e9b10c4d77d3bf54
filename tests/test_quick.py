from folders import PROJECT


def test_the_quick_list_names_tests_that_exist():
    """If this fails after a test was renamed or moved, mend its line in tests/quick.txt."""
    for line in (PROJECT / "tests" / "quick.txt").read_text().splitlines():
        file, _, test = line.partition("::")
        source = (PROJECT / file).read_text(encoding="utf-8")
        assert not test or f"def {test.partition('[')[0]}(" in source, line
