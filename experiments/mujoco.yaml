# yaml-language-server: $schema=../docs/experiment.schema.json
# Figures 3 to 5 of "A Unifying Framework for Causal Imitation Learning with Hidden Confounders",
# at a laptop's size. mujoco-paper.yaml has the paper's.
env: {name: half-cheetah}
methods:
  [bc, bc-seq, residuil, dml-il, {name: dml-il, loss: independent, label: dml-il (independent)},
   dfiv, deepgmm, auto, expert]
sweep:
  env.name: [half-cheetah, hopper, ant]
  env.k: [1, 20]
seeds: 5
evaluation: {episodes: 10}
