# yaml-language-server: $schema=../docs/experiment.schema.json
# Figures 3 and 5 of "A Unifying Framework for Causal Imitation Learning with Hidden Confounders",
# at its size: 3,900 trials, for a cluster.
env: {name: half-cheetah}
methods:
  - bc
  - bc-seq
  - residuil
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
  env.name: [half-cheetah, hopper, ant]
  env.k: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
seeds: 5
