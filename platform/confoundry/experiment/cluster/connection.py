"""An authenticated client of a cluster's Jobs API."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from confoundry.errors import ConfoundryError
from confoundry.experiment.cluster.tunnel import tunnel
from confoundry.experiment.run.ray_session import environment_variables
from confoundry.experiment.tracking.ports import DASHBOARD_PORT, HOST, free_port

TOKEN_FILE = "~/.ray/auth_token"
LOOPBACK = (HOST, "localhost", "::1")
SDK = "ray.dashboard.modules.dashboard_sdk"


@dataclass(frozen=True)
class Connection:
    """`client` is Ray's `JobSubmissionClient`."""

    client: Any
    address: str
    headers: dict[str, str] = field(repr=False)


@contextmanager
def connect(cluster_file: Path | None, address: str | None) -> Iterator[Connection]:
    """Reach the head of a `ray up` file over SSH, or the dashboard at a URL; give one of them.

    Ray's errors within the block become `ConfoundryError`.
    """
    if (cluster_file is None) == (address is None):
        raise ConfoundryError(
            "Name the cluster once: --cluster cluster.yaml, or --address http://HOST:8265."
        )
    with ExitStack() as stack:
        if cluster_file is not None:
            port = free_port()
            stack.enter_context(tunnel(cluster_file, {port: DASHBOARD_PORT}))
            address = f"http://{HOST}:{port}"
        assert address is not None
        headers = authorization(address)
        import aiohttp
        import requests
        from ray.exceptions import AuthenticationError
        from ray.job_submission import JobSubmissionClient

        for name in ("ray", SDK, JobSubmissionClient.__module__):
            logging.getLogger(name).setLevel(logging.ERROR)
        # Either variable would override the address, and a proxy cannot reach our loopback.
        overrides = {"RAY_API_SERVER_ADDRESS": "", "RAY_ADDRESS": ""}
        if urlsplit(address).hostname in LOOPBACK:
            overrides["no_proxy"] = ",".join(LOOPBACK)
        stack.enter_context(environment_variables(overrides))
        where = cluster_file or address
        try:
            # Given no such header, Ray sends its default token to any address.
            client = JobSubmissionClient(address, headers={"Authorization": ""} | headers)
            yield Connection(client, address.rstrip("/"), headers)
        except AuthenticationError:
            raise ConfoundryError(
                f"{where} refused {'this token' if headers else 'a request with no token'}. Set "
                f"RAY_AUTH_TOKEN_PATH to a copy of the head's {TOKEN_FILE}."
            ) from None
        except (ConnectionError, requests.RequestException, aiohttp.ClientError) as error:
            raise ConfoundryError(
                f"No answer from Ray's dashboard at {where}. Check that Ray is running there. "
                "A job that has started goes on; `confoundry jobs follow` finds it again."
            ) from error
        except RuntimeError as error:
            if type(error) is not RuntimeError:
                raise
            reason = str(error).strip(". \n").splitlines()[-1]
            raise ConfoundryError(f"Ray at {where} says: {reason}") from error


def authorization(address: str) -> dict[str, str]:
    """Ray's own order of places. The default file is not sent in clear to another machine."""
    url = urlsplit(address)
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ConfoundryError(f"--address {address}: write a URL, as in http://{HOST}:8265.")
    token, path = os.environ.get("RAY_AUTH_TOKEN"), os.environ.get("RAY_AUTH_TOKEN_PATH")
    private = url.scheme == "https" or url.hostname in LOOPBACK
    if not token and (path or (private and Path(TOKEN_FILE).expanduser().exists())):
        token = Path(path or TOKEN_FILE).expanduser().read_text()
    return {"Authorization": f"Bearer {token.strip()}"} if token else {}
