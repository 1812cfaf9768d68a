"""The environment that a runner gives to a job's steps."""

import os


def job_environment(base_url: str, token: str, protocol: str) -> dict[str, str]:
    """Points real clients at `base_url`, over protocol "v1" or "v2"."""
    environment = {
        "PATH": os.environ["PATH"],
        "ACTIONS_RUNTIME_TOKEN": token,
        "ACTIONS_CACHE_URL": base_url,
        "ACTIONS_RESULTS_URL": base_url,
    }
    if protocol == "v2":
        environment["ACTIONS_CACHE_SERVICE_V2"] = "true"
    return environment
