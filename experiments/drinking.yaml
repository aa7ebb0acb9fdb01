# yaml-language-server: $schema=../docs/experiment.schema.json
# Sparse drinking without demonstrations, with shifted ones, and with those reweighted.
# assistive-paper.yaml is this comparison at the paper's size.
env: {name: drinking}
demos: {episodes: 20}
methods:
  - &ppo
    name: ppo
    steps: 50_000
    gamma: 0.95
    learning_rate: 1e-3
    minibatch_size: 256
    log_std: -1
  - {<<: *ppo, name: ppo-demos, bonus_weight: 0.3}
  - {<<: *ppo, name: ppo-cts, bonus_weight: 0.3}
sweep:
  env.beta: [0.8]
seeds: 2
evaluation: {episodes: 10}
