import pytest

import coexpose as cx


@pytest.fixture(scope="session")
def miners():
    return cx.demo_miners(600, mortality=8)


@pytest.fixture(scope="session")
def miners_study():
    """A study of a table like `miners`."""
    exposures = ["radon", "gamma", "dust", "first_age", cx.Category("job"), cx.Category("mine")]

    def study(frame, exposures=exposures, **options):
        return cx.Study(frame, cx.Survival("exit", "died", entry="entry"), exposures, **options)

    return study
