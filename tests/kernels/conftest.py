import pytest

import support
import targets
from targets import TARGETS


@pytest.fixture(scope="session")
def builder():
    with targets.Builder() as builder:
        yield builder


def machine_of(request):
    target = TARGETS[request.param]
    return targets.Machine(request.getfixturevalue("builder"), target, targets.host_for(target))


@pytest.fixture(scope="module", params=TARGETS)
def other_machine(request):
    """All kernels run as on another system or CPU."""
    with machine_of(request) as machine:
        yield machine


@pytest.fixture(scope="module", params=["native"] if support.CHECKED else ["native", *TARGETS])
def any_machine(request):
    if request.param == "native":
        yield
    else:
        with machine_of(request):
            yield
