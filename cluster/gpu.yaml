# cpu.yaml for machines with NVIDIA GPUs and drivers. It also installs ViZDoom on the others. Ray counts each
# machine's GPUs itself, and a sweep's `gpu_share` sets how many trials share one. docs/cluster.md has the rest.
cluster_name: cgpi-gpu
auth_mode: token

provider:
  type: external
  module: cgpi_ray.cluster.provider.OnPremisesProvider  # Ray's on-premises provider, with a thin adapter
  head_ip: 127.0.0.1
  worker_ips: []

auth:
  ssh_user: ""
  # ssh_private_key: ~/.ssh/cgpi  # Ray copies this key to the head

# These two sections apply to the machines that are reached by ssh. This machine keeps its current environment.
file_mounts:
  ~/.cgpi-ray/source/cgpi_ray: cgpi_ray
  ~/.cgpi-ray/source/pyproject.toml: pyproject.toml
  ~/.cgpi-ray/source/constraints.txt: constraints.txt
  ~/.cgpi-ray/source/README.md: README.md
setup_commands:
  - $CGPI_PYTHON -m venv ~/.cgpi-ray/venv  # the same minor version as the Python that runs `ray up`
  - cd ~/.cgpi-ray/source && ../venv/bin/pip install --quiet --constraint constraints.txt --editable '.[pixels]'
  - ~/.cgpi-ray/venv/bin/python -c 'import torch; print(torch.cuda.device_count(), "GPUs are usable")'
  # - ~/.cgpi-ray/venv/bin/pip install /path/to/your/deepmind_lab.whl

# The wrapper first stops what is left of this cluster on the node, and no other Ray.
head_start_ray_commands:
  - >-
    python -m cgpi_ray.cluster.node ray start --head --port=6379 --node-ip-address=$CGPI_NODE_IP
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - python -m cgpi_ray.cluster.node ray start --address=$RAY_HEAD_IP:6379 --node-ip-address=$CGPI_NODE_IP

# Ray fills in none of these for an external provider. The adapter derives the first three from worker_ips.
available_node_types: {any: {node_config: {}, resources: {}}}
head_node_type: any
max_workers: 0
idle_timeout_minutes: 5
upscaling_speed: 1000
docker: {}
initialization_commands: []
head_setup_commands: []
worker_setup_commands: []
cluster_synced_files: []
rsync_exclude: [__pycache__]
rsync_filter: []
