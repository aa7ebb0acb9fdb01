import numpy as np
import pandas as pd
import pytest

from confoundry import ConfoundryError, load_demonstrations


@pytest.fixture
def log():
    """12 episodes of 5 steps, so that a sort by text would put episode 10 before episode 2."""
    rng = np.random.default_rng(0)
    rows = np.arange(60)
    columns = {f"obs_{i}": (rng.normal(size=60) * 10**i).round(5) for i in (0, 2)}
    columns |= {"obs_10": rng.normal(size=60).round(5), "action": rng.normal(size=60).round(5)}
    return pd.DataFrame({"episode": rows // 5, "step": rows % 5} | columns)


@pytest.fixture
def read_text(tmp_path):
    """Load text, or a frame, by way of log.csv."""

    def read(content, **options):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / "log.csv").write_bytes(text.encode())
        return load_demonstrations(tmp_path / "log.csv", **options)

    return read


@pytest.fixture
def refusal(read_text):
    """The message with which text, or a frame, is refused."""

    def refuse(content, **options):
        with pytest.raises(ConfoundryError) as caught:
            read_text(content, **options)
        assert "log.csv" in str(caught.value)
        return str(caught.value)

    return refuse
