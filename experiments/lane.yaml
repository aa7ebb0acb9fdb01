# yaml-language-server: $schema=../docs/experiment.schema.json
# Shifted demonstrations mislead PPO unless they are reweighted.
name: lane
env: {name: lane, beta: 1}
demos: {episodes: 100}
methods:
  # `auto` would not compile so short a run. This way it also shows that compiling works here.
  - &ppo {name: ppo, steps: 250_000, compile: true}
  - bc
  - {<<: *ppo, name: ppo-demos}
  - {<<: *ppo, name: ppo-cts}
  - {<<: *ppo, name: ppo-true-weights}
  - expert
  - random
sweep:
  methods.bonus_weight: [0.01, 0.03, 0.1, 0.3, auto]
evaluation: {episodes: 500}
seeds: 8
