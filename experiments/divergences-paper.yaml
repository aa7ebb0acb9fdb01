# yaml-language-server: $schema=../docs/experiment.schema.json
# divergences.yaml with the paper's PPO settings and length. It needs a cluster.
name: divergences-paper
env: {name: bathing, beta: 0}
demos: {episodes: 100}
methods:
  - {name: ppo-imitation, preset: paper, steps: 5000000, env_runners: 40, cpus_per_runner: 0.25}
  - bc
  - expert
  - random
sweep:
  methods.divergence: [chi2, kl, tv, gail]
evaluation: {episodes: 100}
seeds: 5
