# yaml-language-server: $schema=../docs/experiment.schema.json
# Figure 5, left, of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement
# Learning": the four divergences in pure imitation, with no shift.
name: divergences
env: {name: bathing, beta: 0}
demos: {episodes: 40}
methods:
  - {name: ppo-imitation, start: scratch, steps: 100000}
  - bc
  - expert
  - random
sweep:
  methods.divergence: [chi2, kl, tv, gail]
evaluation: {episodes: 20}
seeds: 2
