"""A folder's own MLflow store: one SQLite file, with its artifacts beside it."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from confoundry.files import replacing

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"
FOLDER_TAG = "confoundry.folder"
MLFLOW_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_UV_AUTO_DETECT": "false",  # It would put the current folder's uv.lock in each model.
}

_OUR_RUNS = "SELECT run_uuid FROM tags WHERE key = :tag AND value = :uid"
_MEND_RUNS = f"""
    UPDATE runs SET artifact_uri = :root || '/' || run_uuid || '/artifacts'
    WHERE run_uuid IN ({_OUR_RUNS})
    AND artifact_uri LIKE 'file:%/{ARTIFACTS}/' || run_uuid || '/artifacts'
    AND artifact_uri != :root || '/' || run_uuid || '/artifacts'"""
_MEND_EXPERIMENTS = f"""
    UPDATE experiments SET artifact_location = :root
    WHERE artifact_location LIKE 'file:%/{ARTIFACTS}' AND artifact_location != :root
    AND experiment_id IN (
        SELECT experiment_id FROM experiment_tags WHERE key = :tag AND value = :uid)"""


def configure_mlflow() -> None:
    """Set the switches that the user has not. Call it before MLflow is imported."""
    for name, value in MLFLOW_VARIABLES.items():
        os.environ.setdefault(name, value)


def artifact_root(folder: Path) -> str:
    """The URI under which a folder's own store keeps its runs' files."""
    return (folder.resolve() / ARTIFACTS).as_uri()


def open_store(folder: Path, uid: str | None) -> str:
    """The store's URI. If the folder has moved, the rows tagged with its `uid` follow it."""
    database = folder.resolve() / DATABASE
    if not database.exists():
        _create(database)
    elif uid is not None:
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for statement in (_MEND_RUNS, _MEND_EXPERIMENTS):
                values = {"root": artifact_root(folder), "tag": FOLDER_TAG, "uid": uid}
                connection.execute(statement, values)
    return _uri(database)


def _create(database: Path) -> None:
    """In a draft, since MLflow refuses for ever a store whose migrations were cut short."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
    from sqlalchemy import Engine, event

    def never_wait_for_disk(connection: Any, _: Any) -> None:
        connection.execute("PRAGMA synchronous = OFF")

    event.listen(Engine, "connect", never_wait_for_disk)
    try:
        with replacing(database) as draft:
            SqlAlchemyStore(_uri(draft), artifact_root(database.parent)).engine.dispose()
    finally:
        event.remove(Engine, "connect", never_wait_for_disk)


def _uri(database: Path) -> str:
    # SQLAlchemy decodes the path, and would read a ? as the start of options.
    return "sqlite:///" + str(database).replace("%", "%25").replace("?", "%3F")
