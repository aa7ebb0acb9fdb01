# yaml-language-server: $schema=../docs/experiment.schema.json
# Trains the expert that ships for `hopper`. It sees the target speed, and learns under noise.
env:
  name: confoundry.envs.locomotion.coaching:Coaching
  body: hopper
  k: 20
  control_cost: 0.05
  bounce_cost: 0.03
  hurry_steps: 7000
  healthy_reward: 1.1
methods:
  - name: ppo
    steps: 10_000_000
    gamma: 0.985
    gae_lambda: 0.85
    batch_size: 16_384
    minibatch_size: 1024
    epochs: 4
    learning_rate: 2e-3
    log_std: -0.7
    # Exploration must stay above the action noise, or the gradient of tracking drowns in it.
    entropy: 0.01
    activation: silu
    copies: 256
