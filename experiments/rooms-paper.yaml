# yaml-language-server: $schema=../docs/experiment.schema.json
# rooms.yaml with the paper's PPO settings and length. It needs a cluster.
name: rooms-paper
env: {name: rooms}
demos: {episodes: 100}
methods:
  - {name: ppo-imitation, preset: paper, steps: 5000000}
  - bc
  - expert
  - random
sweep:
  env.beta: [0, 1]
evaluation: {episodes: 1000}
seeds: 5
