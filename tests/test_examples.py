import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.mark.parametrize(
    ("name", "says", "writes"),
    [
        ("credit_approval", "Stability index of the score", "credit.html"),
        ("spam_filter", "Inbox: ham spam ham", "inbox.mbox"),
        ("textbook_tour", "against a bound of", "perceptron.gif"),
    ],
)
def test_it_runs(tmp_path, name, says, writes):
    environment = os.environ | {"MPLBACKEND": "agg", "PYTHONUTF8": "1"}
    command = [sys.executable, EXAMPLES / f"{name}.py", tmp_path]
    printed = subprocess.run(command, env=environment, capture_output=True, check=True).stdout
    assert says in printed.decode()
    assert (tmp_path / writes).stat().st_size
