# An autoscaling Ray cluster on AWS. Replace the values marked CHANGE, then follow docs/clusters.md.
# It is checked against Ray's schema, but has not been launched on a real cloud.
cluster_name: dist-cs
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    # It reads the files, trains the trees and steers the fit. With no CPUs on offer, it holds no partition.
    resources: {CPU: 0}
    node_config: &machine
      InstanceType: m6i.2xlarge
      ImageId: ami-CHANGE  # Ubuntu 24.04 for x86-64, in the region above
      # A group that admits its own members, and SSH from your address. Ray's own group would open SSH to everyone.
      SecurityGroupIds: [sg-CHANGE]
      # Its role may use your bucket, start and stop machines, and pass them the workers' role.
      IamInstanceProfile: {Name: head-CHANGE}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 100, VolumeType: gp3}
  spot:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4}  # its physical cores
    node_config:
      <<: *machine
      # Its role may use your bucket and nothing else. Left to Ray, workers would get no role at all.
      IamInstanceProfile: {Name: workers-CHANGE}
      InstanceMarketOptions: {MarketType: spot}

# `make cluster` writes both files. The second pins every library, so that a later worker gets the same versions.
file_mounts:
  ~/dist_cs-0.2.0-py3-none-any.whl: dist/dist_cs-0.2.0-py3-none-any.whl
  ~/requirements.txt: dist/requirements.txt

setup_commands:
  - sudo apt-get update && sudo apt-get install --yes python3-venv
  - python3 -m venv ~/venv
  - grep -q venv/bin/activate ~/.bashrc || echo 'source ~/venv/bin/activate' >> ~/.bashrc
  - ~/venv/bin/pip install --no-deps --requirement ~/requirements.txt
  # Without the force, pip would keep an older wheel of the same version.
  - ~/venv/bin/pip install --no-deps --force-reinstall ~/dist_cs-0.2.0-py3-none-any.whl
head_setup_commands: []

# The job server listens on loopback. `ray dashboard cluster.yaml` reaches it through SSH.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n 65536; ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
    --dashboard-host=127.0.0.1 --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; RAY_worker_niceness=0 ray start --address=$RAY_HEAD_IP:6379
