# yaml-language-server: $schema=../docs/experiment.schema.json
# Figures 2 and 4 of "A Unifying Framework for Causal Imitation Learning with Hidden Confounders",
# on its protocol: 40 episodes of 500 steps to learn from, and 50 to evaluate.
env: {name: ticket}
demos: {episodes: 40}
evaluation: {episodes: 50}
methods:
  [bc, bc-seq, residuil, dml-il, {name: dml-il, loss: independent, label: dml-il (independent)},
   dfiv, deepgmm, iv, control-function, auto, expert, oracle, zero]
sweep:
  env.k: [1, 5, 10, 20]
seeds: 5
