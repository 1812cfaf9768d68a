"""What a server has put in a bucket."""

import re

from harness.waiting import wait_until

_PAYLOAD_OBJECT = re.compile(r"gh-actions-cache/[0-9a-f]{32}/.*")


def payload_objects(bucket) -> dict[str, int]:
    """The size of each object in a location's folder, by its whole name."""
    return {name: size for name, size in bucket.sizes().items() if _PAYLOAD_OBJECT.fullmatch(name)}


def wait_for_merges(bucket) -> dict[str, int]:
    """Returns the merged objects, once they are all that is left."""

    def merged_objects():
        objects = payload_objects(bucket)
        return all(name.endswith("/merged") for name in objects) and objects

    return wait_until(merged_objects, "every Merge, and the Parts to go")
