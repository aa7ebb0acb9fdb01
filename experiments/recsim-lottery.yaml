# yaml-language-server: $schema=../docs/experiment.schema.json
# recsim.yaml with the authors' sparse reward, from which PPO alone learns slowly.
env: {name: recsim, beta: 1, reward: lottery}
demos: {episodes: 100}
methods:
  - {name: ppo, preset: discrete, steps: 60_000}
  - {name: ppo-demos, steps: 60_000}
  - {name: ppo-true-weights, steps: 60_000}
  - {name: ppo-cts, steps: 60_000}
  - {name: ppo-cts, label: cts-from-scratch, start: scratch, steps: 60_000}
  - bc
evaluation: {episodes: 50}
seeds: [701, 702, 703]
