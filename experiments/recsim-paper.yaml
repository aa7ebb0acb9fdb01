# yaml-language-server: $schema=../docs/experiment.schema.json
# recsim.yaml with the paper's topics, PPO settings and length. It needs a cluster.
name: recsim-paper
env: {name: recsim, beta: 1, topics: 20, candidates: 10}
demos: {episodes: 100}
methods:
  - {name: ppo, preset: paper, steps: 5000000, env_runners: 40, cpus_per_runner: 0.25}
  - {name: ppo-demos, preset: paper, steps: 5000000, env_runners: 40, cpus_per_runner: 0.25}
  - {name: ppo-cts, preset: paper, steps: 5000000, env_runners: 40, cpus_per_runner: 0.25}
  - bc
  - expert
  - random
sweep:
  env.reward: [dense, lottery]
evaluation: {episodes: 500}
seeds: 5
