# yaml-language-server: $schema=../docs/experiment.schema.json
# The first paper's tasks, with an equal search for each baseline on each. 50 CPU minutes.
name: imitation-tuned
env: {name: ticket, k: 10}
methods:
  - {name: dml-il, tune: {trials: 6}}
  - {name: bc, tune: {trials: 6}}
  - {name: bc-seq, tune: {trials: 6}}
  - {name: residuil, tune: {trials: 6}}
  - {name: dfiv, tune: {trials: 6}}
  - {name: deepgmm, tune: {trials: 6}}
sweep:
  env.name: [ticket, half-cheetah, hopper, ant]
seeds: [41, 42, 43]
evaluation: {episodes: 10}
