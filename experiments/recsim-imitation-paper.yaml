# yaml-language-server: $schema=../docs/experiment.schema.json
# recsim-imitation.yaml with the paper's topics, PPO settings and length. It needs a cluster.
name: recsim-imitation-paper
env: {name: recsim, topics: 20, candidates: 10}
demos: {episodes: 100}
methods:
  - {name: ppo-imitation, preset: paper, steps: 5000000, env_runners: 40, cpus_per_runner: 0.25}
  - bc
  - expert
  - random
sweep:
  env.beta: [0, 0.25, 0.5, 0.75, 1]
evaluation: {episodes: 500}
seeds: 5
