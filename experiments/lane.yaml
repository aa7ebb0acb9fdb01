# yaml-language-server: $schema=../docs/experiment.schema.json
# Shifted demonstrations mislead PPO unless they are reweighted. About 8 CPU minutes.
name: lane
env: {name: lane, beta: 1}
demos: {episodes: 100}
methods:
  - {name: ppo, steps: 250000}
  - {name: ppo-demos, steps: 250000}
  - {name: ppo-cts, steps: 250000}
  - expert
  - random
sweep:
  methods.bonus_weight: [0.003, 0.01, 0.03, 0.1, auto]
evaluation: {episodes: 500}
seeds: 5
