# yaml-language-server: $schema=../docs/experiment.schema.json
# Our own variants, in which the patient decides the strategy, and so a shifted log misleads.
# For the same with an unshifted log, add --set 'sweep.env.beta=[0, 0.8]'.
env: {name: feeding-side, beta: 0.8}
demos: {episodes: 100}
methods:
  - {name: ppo, preset: continuous, steps: 60_000}
  - bc
  - {name: ppo-demos, steps: 60_000}
  - {name: ppo-cts, steps: 60_000}
  - {name: ppo-true-weights, steps: 60_000}
sweep:
  env.name: [feeding-side, bathing-site]
seeds: 3
evaluation: {episodes: 50}
