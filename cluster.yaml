# A Ray cluster on AWS, of up to 50 CPUs. From this folder:
#
#   ray up cluster.yaml
#   confoundry submit experiments/quickstart.yaml --cluster cluster.yaml
#   ray down cluster.yaml
#
# docs/cluster.md has the rest. For machines of your own, see cluster/machines.yaml.
cluster_name: confoundry
auth_mode: token

provider:
  # Ray's security group lets in SSH, and otherwise only the cluster's own nodes.
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # A stopped node's disk would still be billed.
auth:
  ssh_user: ubuntu

# Ray's default machine image is too old for torch, so the nodes run in Ray's container.
docker:
  image: rayproject/ray:2.61.0-py311-cpu
  container_name: confoundry
  run_options:
    - --ulimit nofile=65536:65536
    - --volume /home/ubuntu/confoundry:/home/ray/confoundry # Results outlive the container.
initialization_commands:
  - mkdir -p ~/confoundry

max_workers: 3
upscaling_speed: 3
idle_timeout_minutes: 5
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 2} # Of 4. The others are for the driver, MLflow and Ray itself.
    node_config:
      InstanceType: m7a.xlarge
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 256, VolumeType: gp3, Encrypted: true}
  worker:
    min_workers: 0
    max_workers: 3 # A learner and 40 env runners need 41 CPUs.
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      BlockDeviceMappings: *disk
      # A lost worker costs only the work since its last checkpoint, so spot machines will do:
      # InstanceMarketOptions: {MarketType: spot}

file_mounts:
  ~/confoundry-source/pyproject.toml: pyproject.toml
  ~/confoundry-source/constraints.txt: constraints.txt
  ~/confoundry-source/README.md: README.md
  ~/confoundry-source/platform: platform
  ~/confoundry-source/experiments: experiments
rsync_exclude: ["**/__pycache__"]

setup_commands:
  - cd ~/confoundry-source && python -m pip install --quiet -c constraints.txt '.[assistive-gym,recsim]'
  - cd ~/confoundry-source && python -m pip install --quiet -c constraints.txt --no-deps recsim
head_setup_commands: []

# MLflow has no authentication. It and the dashboard listen on loopback, for `confoundry ui`.
head_start_ray_commands:
  - ray stop
  - >-
    MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
  - python -m confoundry.experiment.cluster.head start-mlflow
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080 --disable-usage-stats
