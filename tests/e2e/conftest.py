"""Every end-to-end test runs in the lab: pytest starts itself again there.

See docs/internals/testing.md.
"""

from typing import Any, Iterator

import pytest

from probes.lab import Caller, Lab, enter
from probes.lab.launch import inside


def pytest_configure(config: pytest.Config) -> None:
    if not inside():
        capture: Any = config.pluginmanager.getplugin("capturemanager")
        capture.stop_global_capturing()
        enter()


@pytest.fixture(scope="session")
def lab() -> Iterator[Lab]:
    with enter() as made:
        yield made


@pytest.fixture(autouse=True)
def _scope(lab: Lab) -> Iterator[None]:
    with lab.scope():
        yield
    reports = lab.take_sanitizer_reports()
    if reports:
        pytest.fail(reports, pytrace=False)


@pytest.fixture
def user(lab: Lab) -> Iterator[Caller]:
    """An ordinary account with no subuid range and no cgroup: grade basic."""
    with lab.caller("user") as made:
        yield made


@pytest.fixture
def delegated(lab: Lab) -> Iterator[Caller]:
    """The same account with a cgroup of its own: grade strong."""
    with lab.caller("delegated") as made:
        yield made


@pytest.fixture
def root(lab: Lab) -> Iterator[Caller]:
    with lab.caller("root") as made:
        yield made


@pytest.fixture(params=["user", "root"])
def caller(lab: Lab, request: pytest.FixtureRequest) -> Iterator[Caller]:
    """Runs the test twice."""
    with lab.caller(request.param) as made:
        yield made
