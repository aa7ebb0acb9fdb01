# yaml-language-server: $schema=../docs/experiment.schema.json
# Figures 2 and 4 at the paper's size, with its network sizes and rates beside our defaults.
env: {name: ticket}
methods:
  - {name: bc, preset: paper}
  - {name: bc-seq, preset: paper}
  - {name: residuil, preset: paper}
  - {name: dml-il, preset: paper, folds: 5, loss: independent, label: dml-il (paper)}
  - dml-il
  - dfiv
  - deepgmm
  - iv
  - control-function
  - auto
  - expert
  - oracle
  - zero
sweep:
  env.k: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
seeds: 5
