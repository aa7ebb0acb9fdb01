# yaml-language-server: $schema=../docs/experiment.schema.json
# Figure 7 of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement Learning":
# a shift of the walls alone does not harm imitation. About 6 CPU minutes.
name: rooms
env: {name: rooms}
demos: {episodes: 100}
methods:
  # Fewer copies than the preset's, so that a batch spans whole episodes.
  - {name: ppo-imitation, start: scratch, steps: 250000, copies: 32, minibatch_size: 512}
  - bc
  - expert
  - random
sweep:
  env.beta: [0, 1]
  methods.divergence: [chi2, kl]
evaluation: {episodes: 500}
seeds: 5
