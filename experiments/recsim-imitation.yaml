# yaml-language-server: $schema=../docs/experiment.schema.json
# Figure 5, middle, of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement
# Learning": imitation turns catastrophic as the users shift. About 6 CPU minutes.
name: recsim-imitation
env: {name: recsim}
demos: {episodes: 100}
methods:
  - {name: ppo-imitation, start: scratch, steps: 80000}
  - bc
  - expert
  - random
sweep:
  env.beta: [0, 0.5, 1]
evaluation: {episodes: 100}
seeds: 3
