# An on-demand head and CPU spot workers that come and go with the sweep. Run `ray up` from the repository's root.
# This file is checked against Ray's schema, but has never been launched. docs/cluster.md has the rest.
cluster_name: cgpi
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
  security_group:
    GroupName: cgpi-ray
    # Ray adds a rule that lets the cluster's own nodes reach each other.
    IpPermissions:
      - {IpProtocol: tcp, FromPort: 22, ToPort: 22, IpRanges: [{CidrIp: 0.0.0.0/0}]}

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 2}  # of 4: the rest are for the driver and MLflow
    node_config:
      InstanceType: m7a.xlarge
      ImageId: &ubuntu resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  cpu_spot:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      ImageId: *ubuntu
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 60}}
  gpu:
    min_workers: 0
    max_workers: 0  # raise it for sweeps that declare a gpu_share
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      ImageId: resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150}}

file_mounts:
  ~/.cgpi-ray/source/cgpi_ray: cgpi_ray
  ~/.cgpi-ray/source/pyproject.toml: pyproject.toml
  ~/.cgpi-ray/source/constraints.txt: constraints.txt
  ~/.cgpi-ray/source/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update -qq && sudo apt-get -o DPkg::Lock::Timeout=600 install -y -qq python3-venv
  - python3 -m venv ~/.cgpi-ray/venv
  - cd ~/.cgpi-ray/source && ../venv/bin/pip install --quiet --constraint constraints.txt --editable . boto3
  # `ray down`, `ray exec` and the commands below find the environment through the login PATH.
  - grep -q cgpi-ray/venv ~/.bashrc || echo 'export PATH="$HOME/.cgpi-ray/venv/bin:$PATH"' >> ~/.bashrc
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - python -m cgpi_ray.cluster.node ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - python -m cgpi_ray.cluster.node ray start --address=$RAY_HEAD_IP:6379
