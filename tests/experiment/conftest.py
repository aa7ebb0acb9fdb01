import sys

import pytest
from tests.experiment.runs import Project, forget_user_code


@pytest.fixture
def project(tmp_path, monkeypatch):
    # An edit within a second of an import could otherwise meet its stale bytecode.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    with Project(tmp_path).cleaning_up() as project:
        yield project
    forget_user_code()
