# yaml-language-server: $schema=../docs/experiment.schema.json
# The fast path beside stock RLlib, with the same callback and settings. For a continuous task:
#   --set env=InvertedPendulum-v5 --set 'methods=[{name: ppo, preset: continuous, steps: 60000, normalize_observations: false}]'
env: {name: lane, beta: 1}
demos: {episodes: 100}
methods:
  - {name: ppo-cts, start: scratch, steps: 150_000}
  - bc
sweep:
  methods.stock: [false, true]
evaluation: {episodes: 200}
seeds: [711, 712, 713]
