# A Ray cluster on AWS, of up to 50 CPUs. From this folder:
#
#   aws cloudformation deploy --stack-name confoundry --template-file cluster/aws-role.yaml \
#     --capabilities CAPABILITY_NAMED_IAM --region us-west-2        # once for an account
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
  image: rayproject/ray:2.61.0-py314-cpu
  container_name: confoundry
  run_options:
    - --ulimit nofile=65536:65536
    - --volume /home/ubuntu/confoundry:/home/ray/confoundry # Results outlive the container.

max_workers: 3
upscaling_speed: 3
idle_timeout_minutes: 5
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 2} # Of 4. The others are for the driver, MLflow and Ray itself.
    node_config:
      InstanceType: m7a.xlarge
      # From cluster/aws-role.yaml. Without it, Ray gives the head full access to EC2 and S3.
      IamInstanceProfile: {Name: confoundry-head}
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
  gpu:
    # Off. To use it, raise max_workers, and name an image with Docker and NVIDIA's driver 580 or
    # later, such as the region's "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)".
    min_workers: 0
    max_workers: 0
    resources: {CPU: 16, GPU: 1}
    docker: {worker_run_options: [--gpus all]}
    node_config:
      InstanceType: g6.4xlarge
      # ImageId: ami-...
      BlockDeviceMappings: *disk

file_mounts:
  /upload/pyproject.toml: pyproject.toml
  /upload/constraints.txt: constraints.txt
  /upload/README.md: README.md
  /upload/cluster: cluster
  /upload/platform: platform
  /upload/experiments: experiments
rsync_exclude: ["**/__pycache__"]
# A file mounted singly goes stale in the container, so the machine copies all into the volume.
initialization_commands:
  - mkdir -p ~/confoundry && rsync -a --delete /tmp/ray_tmp_mount/*/upload/ ~/confoundry/source/

setup_commands:
  # Add `assistive-gym` after the script's name for that simulator. pybullet is then compiled.
  - sh ~/confoundry/source/cluster/install.sh
head_setup_commands: []

# MLflow has no authentication. It and the dashboard listen on loopback, for `confoundry ui`.
# Given a report's address, Ray writes there once even with its usage statistics off.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_REPORT_URL= MLFLOW_TRACKING_URI=http://127.0.0.1:5000
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --metrics-export-port=8080
    --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
  - python -m confoundry.experiment.cluster.head start-mlflow
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --metrics-export-port=8080 --disable-usage-stats
