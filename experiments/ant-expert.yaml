# yaml-language-server: $schema=../docs/experiment.schema.json
# Trains the expert that ships for `ant`. It sees the target speed, and learns under noise.
env:
  name: confoundry.envs.locomotion.coaching:Coaching
  body: ant
  k: 10
  noise: 0.007
  control_cost: 0.05
  # Every upright step pays, so that falling is never a way out.
  healthy_reward: 2
methods:
  - name: ppo
    steps: 2_000_000
    gamma: 0.97
    gae_lambda: 0.9
    batch_size: 4096
    minibatch_size: 256
    epochs: 8
    learning_rate: 4e-4
    log_std: -1.5
    hidden: [128, 128]
    copies: 64
