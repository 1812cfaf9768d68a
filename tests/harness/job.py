"""The environment that a runner gives to a job's steps, and what a job may ask about itself."""

import os
from urllib.parse import urlencode

from harness.client import CacheClient
from harness.web import request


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


def job_report(job: CacheClient) -> dict[str, dict]:
    """By tool."""
    report = request("GET", f"{job.base_url}/job/report", None, job.headers).expect(200).json()
    return {tool["tool"]: tool for tool in report["tools"]}


def trade_token(job: CacheClient, **parameters) -> dict[str, str]:
    url = f"{job.base_url}/job/token?{urlencode(parameters)}"
    return request("POST", url, b"", job.headers).expect(200).json()
