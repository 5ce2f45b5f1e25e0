import pytest
from gpu import Counter


@pytest.mark.parametrize("value", [1, 2, 3])
def test_reads_back(value):
    counter = Counter()
    counter.set(value)
    assert counter.get() == value


def test_checks_nothing_after_a_flush():
    counter = Counter()
    counter.set(1)
    counter.flush()
