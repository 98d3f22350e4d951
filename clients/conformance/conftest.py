import pytest
from support import SUBJECTS, Deployment

# One process has all of a target's tests, so that they share their deployments.
TARGETS = [
    pytest.param((subject, kind), id=f"{subject}-{kind}", marks=pytest.mark.xdist_group(f"{subject}-{kind}"))
    for subject in SUBJECTS
    for kind in ("sqlite", "postgres")
]


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return request.param


@pytest.fixture
def deploy(target, tmp_path):
    """Makes the one deployment of a test that needs its own."""
    made = []

    def make(*arguments, **options):
        made.append(Deployment(*target, tmp_path, *arguments, **options))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture(scope="module")
def shop(request, target, tmp_path_factory):
    """A deployment with a worker, which the tests of a module share. The module has its DECLARATIONS."""
    deployment = Deployment(*target, tmp_path_factory.mktemp("shop"), **request.module.DECLARATIONS)
    try:
        deployment.migrate().worker()
        yield deployment
    finally:
        deployment.close()


@pytest.fixture(scope="module")
def app(shop):
    return shop.publisher()
