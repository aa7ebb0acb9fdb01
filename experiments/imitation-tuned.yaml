# yaml-language-server: $schema=../docs/experiment.schema.json
# The first paper's tasks, with an equal search for every method on each. A day on 2 cores.
name: imitation-tuned
env: {name: ticket}
methods:
  - {name: bc, tune: {trials: 20}}
  - {name: bc-seq, tune: {trials: 20}}
  - {name: residuil, tune: {trials: 20}}
  - {name: dml-il, tune: {trials: 20}}
  - {name: dfiv, tune: {trials: 20}}
  - {name: deepgmm, tune: {trials: 20}}
  - {name: auto, tune: {trials: 20}}
sweep:
  env.name: [ticket, half-cheetah, hopper, ant]
  env.k: [1, 20]
seeds: 5
evaluation: {episodes: 20}
