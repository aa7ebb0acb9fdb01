# yaml-language-server: $schema=../docs/experiment.schema.json
# Trains the expert that ships for `half-cheetah`. It sees the target speed, and learns under the noise.
env:
  name: half-cheetah
  k: 10
  expert_view: true
  # Every upright step pays, so that falling is never a way out.
  healthy_reward: 2
  charge_falls: false
methods:
  - name: ppo
    steps: 2_000_000
    gamma: 0.95
    batch_size: 8192
    minibatch_size: 256
    epochs: 6
    learning_rate: 8e-4
    log_std: -1
    hidden: [128, 128]
