# yaml-language-server: $schema=../docs/experiment.schema.json
# The defaults on all four tasks, beside the clone that they start from.
env: {name: feeding, beta: 0.8}
demos: {episodes: 100}
methods:
  - {name: ppo-cts, steps: 300_000}
  # The policy does not move in the first iteration, so this is the clone.
  - {name: ppo-cts, label: clone, steps: 1, validation_share: 0}
  - bc
  - expert
sweep:
  env.name: [drinking, bathing, feeding, dressing]
seeds: [701, 702, 703]
evaluation: {episodes: 50}
