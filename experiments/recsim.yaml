# yaml-language-server: $schema=../docs/experiment.schema.json
# Figure 5, right, of "On Covariate Shift of Latent Confounders in Imitation and Reinforcement
# Learning": with a reward, do shifted demonstrations help?
# recsim-lottery.yaml has the authors' sparse reward.
name: recsim
env: {name: recsim, beta: 1}
demos: {episodes: 100}
methods:
  - {name: ppo, preset: discrete, steps: 120000}
  - {name: ppo-demos, steps: 120000}
  - {name: ppo-cts, steps: 120000}
  - {name: ppo-true-weights, steps: 120000}
  - bc
  - expert
  - random
evaluation: {episodes: 100}
seeds: 3
