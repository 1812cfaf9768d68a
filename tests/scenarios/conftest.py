"""Fixtures and options shared by all scenarios."""

from contextlib import ExitStack, contextmanager

import pytest

from harness.azure_front import AzureFront
from harness.azurite import Azurite
from harness.client import PROTOCOLS
from harness.cloud_identity import CloudIdentity
from harness.cluster import Cluster, ShippedValkey
from harness.fake_gcs import FakeGcs
from harness.gcs_front import GcsFront
from harness.issuer import Issuer
from harness.minio import Minio
from harness.postgres import Postgres
from harness.repository import Repository
from harness.results_origin import ResultsOrigin
from harness.s3_front import S3Front
from harness.server import Server
from harness.tools import IN_CI, MissingToolError
from harness.valkey import Valkey

BACKENDS = ["sqlite", "postgres-valkey", "postgres"]


def pytest_addoption(parser):
    parser.addoption(
        "--backend",
        action="append",
        choices=BACKENDS,
        help="what the server keeps its catalog in; may be repeated (default: sqlite)",
    )


def pytest_generate_tests(metafunc):
    if "backend" in metafunc.fixturenames:
        backends = metafunc.config.getoption("backend") or BACKENDS[:1]
        once = metafunc.definition.get_closest_marker("one_backend")
        metafunc.parametrize("backend", backends[:1] if once else backends)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing tool is a skip, and in CI a skip is a failure."""
    report = yield
    if call.excinfo and call.excinfo.errisinstance(MissingToolError):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))
    if report.skipped and IN_CI:
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, but this one was skipped: {report.longrepr}"
    return report


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def postgres():
    """Shared between tests: one that stops or freezes Postgres starts its own."""
    with Postgres() as service:
        yield service


@pytest.fixture(scope="session")
def valkey():
    """Shared between tests: one that stops, freezes or inspects Valkey starts its own."""
    with Valkey() as service:
        yield service


@pytest.fixture(scope="session")
def minio():
    with Minio() as service:
        yield service


@pytest.fixture(scope="session")
def fake_gcs():
    with FakeGcs() as service:
        yield service


@pytest.fixture(scope="session")
def azurite():
    with Azurite() as service:
        yield service


@pytest.fixture(params=["minio", "fake_gcs"])
def bucket(request):
    """Repeats a test with an empty S3 and GCS bucket: start_server(**bucket.settings)."""
    return request.getfixturevalue(request.param).bucket()


@pytest.fixture
def identity(tmp_path_factory):
    with CloudIdentity(tmp_path_factory.mktemp("identity")) as mock:
        yield mock


@pytest.fixture
def s3_front(minio, identity):
    with S3Front(minio.bucket(), identity) as mock:
        yield mock


@pytest.fixture
def gcs_front(fake_gcs, identity):
    with GcsFront(fake_gcs.bucket(), identity) as mock:
        yield mock


@pytest.fixture
def azure_front(azurite, identity):
    with AzureFront(azurite.bucket(), identity) as mock:
        yield mock


@pytest.fixture(params=["s3_front", "gcs_front", "azure_front"])
def front(request):
    """Repeats a test with each kind of bucket behind its strict front."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def issuer():
    """Shared between tests: one that rotates keys or causes an outage starts its own."""
    with Issuer() as mock:
        yield mock


@pytest.fixture
def results_origin():
    with ResultsOrigin() as mock:
        yield mock


@contextmanager
def _empty_backend(request, backend):
    if backend == "sqlite":
        yield {}
        return
    with request.getfixturevalue("postgres").database() as database_url:
        yield {
            "DB_DRIVER": "postgres",
            "DB_POSTGRES_URL": database_url,
            "VALKEY_URL": request.getfixturevalue("valkey").url,
            "L2_ENABLED": backend == "postgres-valkey",
        }


@pytest.fixture
def backend_settings(request, backend):
    """The settings that select the back end, with an empty database."""
    with _empty_backend(request, backend) as settings:
        yield settings


@pytest.fixture
def start_server(issuer, backend_settings):
    """Starts a server on the chosen back end, with any further settings."""
    with ExitStack() as stack:

        def start(issuer=issuer, **settings) -> Server:
            server = stack.enter_context(Server(issuer, **backend_settings | settings))
            # pytest shows this only for a test that failed.
            stack.callback(lambda: print(server.log()[-8000:]))
            return server

        yield start


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture(scope="session")
def shared_server(request, issuer):
    """Returns the long-lived server of a back end, which starts when it is first asked for."""
    servers = {}

    def of_backend(backend) -> Server:
        if backend not in servers:
            stack = ExitStack()
            settings = stack.enter_context(_empty_backend(request, backend))
            # Registered after the services' own, so it runs while they are still up.
            request.node.addfinalizer(stack.close)
            servers[backend] = stack.enter_context(Server(issuer, **settings))
        return servers[backend]

    return of_backend


@pytest.fixture
def repository(shared_server, backend):
    """A new repository on a server with default settings: much cheaper than a new server."""
    server = shared_server(backend)
    log_start = len(server.log())
    yield Repository(server)
    print(server.log()[log_start:][-8000:])
    if not server.running:
        server.restart()  # Fails, and shows why it ended.


@pytest.fixture
def cluster(cleanup, issuer, postgres, tmp_path):
    """An empty database, a store and a Valkey of the test's own, with no replica yet."""
    database_url = cleanup.enter_context(postgres.database())
    valkey = cleanup.enter_context(ShippedValkey())
    yield Cluster(cleanup, issuer, database_url, valkey, tmp_path / "store")
    cleanup.close()  # Before the store's folder goes.


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    """Repeats a test for v1, v2 in JSON and v2 in protobuf."""
    return request.param
