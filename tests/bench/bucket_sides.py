"""Sides for the bucket store: MinIO behind a front that makes it as slow as a distant bucket.

The figures to beat are measured through the same front, with nginx behind it.
"""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from bench.generator import MIB, Front, Work, front_before
from bench.lab import Lab, Sample
from bench.servers import Nginx, Product
from bench.sides import Side, saving
from harness.minio import Minio


@contextmanager
def _installation(lab: Lab) -> Iterator[tuple[Product, Front]]:
    """Our server on an empty bucket."""
    with ExitStack() as stack:
        minio = lab.keep(Minio, Minio)
        bucket = minio.bucket()
        stack.callback(bucket.destroy)
        front = stack.enter_context(front_before(minio.port))
        server = Product(lab.issuer, **bucket.settings | {"AWS_ENDPOINT_URL": front.url})
        server.settings["DB_SQLITE_PATH"] = server.folder / "catalog.sqlite"
        yield stack.enter_context(lab.disposable(server)), front


@contextmanager
def _holding(lab: Lab, restore: Work) -> Iterator[tuple[Product, Front]]:
    """The same with what `restore` asks for, in one Part so that no Merge runs."""
    with _installation(lab) as (server, front):
        lab.generate(server.url, saving(restore))
        yield server, front


def save(work: Work) -> Side:
    def take(lab: Lab) -> Sample:
        with _installation(lab) as (server, _):
            return lab.measure(server, work)

    return take


def warm(restore: Work) -> Side:
    """A restore of what has passed through this server."""

    def take(lab: Lab) -> Sample:
        server, _ = lab.keep(take, lambda: _holding(lab, restore))
        return lab.measure(server, restore)

    return take


def cold(restore: Work) -> Side:
    """A restore with an empty local tier: of the data folder, only the database is kept."""

    def take(lab: Lab) -> Sample:
        server, front = lab.keep(take, lambda: _holding(lab, restore))
        server.stop()
        shutil.rmtree(server.data_folder)
        server.start()
        before = front.bytes_to_clients()
        sample = lab.measure(server, restore)
        return sample | {"payloads_read": (front.bytes_to_clients() - before) / restore["size"]}

    return take


def _through_front(lab: Lab, work: Work, after: Work | None = None) -> Sample:
    webdav = {"protocol": "webdav"}
    with lab.disposable(Nginx()) as nginx, front_before(nginx.port) as front:
        if after:
            lab.generate(nginx.url, after | webdav)
        return lab.generate(front.url, work | webdav)


def one_connection(lab: Lab) -> Sample:
    restore = {"do": "restore", "size": 64 * MIB, "entries": 1, "count": 1}
    return _through_front(lab, restore, after=saving(restore))


def one_put_for_each_block(lab: Lab) -> Sample:
    return _through_front(lab, {"do": "save", "size": 16 * MIB, "block": MIB, "count": 1})
