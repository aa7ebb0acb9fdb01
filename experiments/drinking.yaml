# yaml-language-server: $schema=../docs/experiment.schema.json
# Sparse drinking by reward alone, by cloning a shifted log, and by both.
# assistive-paper.yaml has the paper's method and size.
env: {name: drinking, beta: 0.8}
demos: {episodes: 100}
methods:
  - {name: ppo, steps: 300_000}
  - bc
  - {name: ppo-demos, steps: 300_000}
  - {name: ppo-cts, steps: 300_000}
  - expert
seeds: 3
evaluation: {episodes: 50}
