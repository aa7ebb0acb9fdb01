# A Ray cluster on machines of your own. Fill in the addresses and the login. Then, from the top
# of the checkout:
#
#   ray up cluster/machines.yaml
#   confoundry submit experiments/quickstart.yaml --cluster cluster/machines.yaml
#   ray down cluster/machines.yaml
#
# Each machine needs Linux, rsync, g++ and the same Python 3.14 with venv. They must share a
# private network: Ray's own ports check the token, but are not encrypted.
cluster_name: confoundry-machines
auth_mode: token

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]
auth:
  ssh_user: USER
  ssh_private_key: ~/.ssh/confoundry # Ray copies it to the head, so make one for this alone.

file_mounts:
  ~/confoundry/source/pyproject.toml: pyproject.toml
  ~/confoundry/source/constraints.txt: constraints.txt
  ~/confoundry/source/README.md: README.md
  ~/confoundry/source/cluster: cluster
  ~/confoundry/source/platform: platform
  ~/confoundry/source/experiments: experiments
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - test -e ~/confoundry/venv/bin/python3.14 || python3.14 -m venv --clear ~/confoundry/venv
  # `ray down` looks for Ray on the PATH.
  - grep -qs confoundry/venv ~/.bashrc || echo 'export PATH=~/confoundry/venv/bin:$PATH' >> ~/.bashrc
  # Add `assistive-gym` after the script's name for that simulator. pybullet is then compiled.
  - sh ~/confoundry/source/cluster/install.sh

# MLflow has no authentication. It and the dashboard listen on loopback, for `confoundry ui`.
# Given a report's address, Ray writes there once even with its usage statistics off.
# Ray's newer autoscaler never starts the workers of a list of machines.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_REPORT_URL= MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
  - python -m confoundry.experiment.cluster.head start-mlflow
# `ray down` stops only the head. A worker then ends by itself, except for Ray's log monitor.
worker_start_ray_commands:
  - ray stop
  - >-
    ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080 --disable-usage-stats
    --include-log-monitor=false
