# yaml-language-server: $schema=../docs/experiment.schema.json
# Trains the expert that ships for `hopper`. It sees the target speed, and learns under noise.
env:
  name: hopper
  k: 10
  control_cost: 0.02
  hurry_steps: 35_000
  separate_noises: true
  expert_view: true
  # Every upright step pays, so that falling is never a way out.
  healthy_reward: 1.25
  charge_falls: false
methods:
  - name: ppo
    steps: 4_000_000
    gamma: 0.99
    batch_size: 4096
    minibatch_size: 256
    epochs: 10
    learning_rate: 5e-4
    log_std: -0.7
    entropy: 0.004
    hidden: [128, 128]
    copies: 32
