"""Runs pieces of Python on each node of a cluster, and prints what they said.

Its source is a job's whole program. It must run where Confoundry cannot, so it uses Ray and the
standard library alone, and no syntax that Python 3.10 lacks.
"""

import json
import os
import socket
import subprocess
import sys

MARK = "confoundry-checks "
SECONDS_FOR_A_CHECK = 120
SECONDS_FOR_A_NODE = 300


def run_checks(programs: dict[str, str]) -> dict[str, tuple[bool, str]]:
    """For each program's name, whether it succeeded, and the last line that it printed."""
    # Ray hides the GPUs from a task that asks for none.
    variables = {k: v for k, v in os.environ.items() if (k, v) != ("CUDA_VISIBLE_DEVICES", "")}
    answers = {}
    for name, program in programs.items():
        try:
            done = subprocess.run(
                [sys.executable, "-c", program],
                env=variables,
                capture_output=True,
                text=True,
                timeout=SECONDS_FOR_A_CHECK,
            )
            said = done.stderr if done.returncode else done.stdout
            answers[name] = done.returncode == 0, said.strip().rpartition("\n")[2]
        except subprocess.TimeoutExpired:
            answers[name] = False, f"no answer in {SECONDS_FOR_A_CHECK} seconds"
    return answers


def check_every_node(everywhere: dict[str, str], on_the_head: dict[str, str]) -> None:
    """Print the answers by node, with None for a node that gave none."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ray.init(logging_level="CRITICAL", log_to_driver=False)
    task, here = ray.remote(num_cpus=0)(run_checks), ray.get_runtime_context().get_node_id()
    asked = {
        f"{node['NodeManagerHostname']} ({node['NodeID'][:6]})": task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(everywhere)
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    }
    answers: dict = {f"{socket.gethostname()} (head)": run_checks(everywhere | on_the_head)}
    ray.wait(list(asked.values()), num_returns=len(asked), timeout=SECONDS_FOR_A_NODE)
    for name, answer in asked.items():
        try:
            answers[name] = ray.get(answer, timeout=0)
        except ray.exceptions.RayError:
            answers[name] = None
    print(MARK + json.dumps(answers))


if __name__ == "__main__":
    check_every_node(*json.loads(sys.argv[1]))
