# yaml-language-server: $schema=../docs/experiment.schema.json
# The three searches for trajectory weights, where the weights matter. About 6 CPU minutes.
name: lane-search
env: {name: lane, beta: 1}
demos: {episodes: 100}
methods:
  - {name: ppo-cts, start: scratch, steps: 250000, bonus_weight: 0.03}
  - bc
  - expert
  - random
sweep:
  methods.search: [mirror, nevergrad, random]
evaluation: {episodes: 500}
seeds: 3
